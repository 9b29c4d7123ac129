//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// built returns the path of one of our programs.
func built(t testing.TB, program string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "bin", program))
	must(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf(`%v: run "make build"`, err)
	}
	return path
}

// need returns the path of an installed program. It fails, and never skips:
// a suite that passes must have met the real thing.
func need(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("%s is missing: install the Debian package %s", program, debianPackage)
	}
	return path
}

// command prepares a program with a bare environment, so that the caller's
// proxies and settings cannot reach it. Anything that it runs in Ruby gets the
// stand-in Facter: the real one probes cloud metadata addresses.
func command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	home := scratch(t, "home")
	writeFile(t, filepath.Join(home, "lib", "facter.rb"), readFile(t, "testdata/facter.rb"), 0o600)

	cmd := exec.Command(program, args...)
	cmd.Dir = home
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"LANG=C.UTF-8",
		"RUBYLIB=" + filepath.Join(home, "lib"),
	}
	// A suite that panics or times out runs no clean-up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// A result is what a finished command left.
type result struct {
	command string
	code    int
	stdout  string
	output  string // standard output and standard error together
}

// run runs cmd to its end, whatever its exit code.
func run(t testing.TB, cmd *exec.Cmd) result {
	t.Helper()
	return start(t, cmd).wait(t)
}

// want ends the test unless the command exited with code and printed each text.
func (r result) want(t testing.TB, code int, texts ...string) result {
	t.Helper()
	if r.code != code {
		t.Fatalf("%s\nexited with %d, want %d:\n%s", r.command, r.code, code, r.output)
	}
	for _, text := range texts {
		if !strings.Contains(r.output, text) {
			t.Fatalf("%s\ndid not print %q:\n%s", r.command, text, r.output)
		}
	}
	return r
}
