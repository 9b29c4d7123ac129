//go:build e2e

package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// An account is who a server runs as.
type account struct{ uid, gid int }

// serviceAccount returns the named account when the tests run as root, whose
// rights would hide a wrong file mode, and the current one otherwise.
func serviceAccount(t testing.TB, name string) account {
	t.Helper()
	if os.Geteuid() != 0 {
		return account{os.Geteuid(), os.Getegid()}
	}
	u, err := user.Lookup(name)
	must(t, err)
	uid, err := strconv.Atoi(u.Uid)
	must(t, err)
	gid, err := strconv.Atoi(u.Gid)
	must(t, err)
	return account{uid, gid}
}

// own gives the account path and everything under it.
func (a account) own(t testing.TB, path string) {
	t.Helper()
	must(t, filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, a.uid, a.gid)
	}))
}

// command is like the function of that name, for a program run by the account.
func (a account) command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, program, args...)
	if a.uid != os.Geteuid() {
		a.own(t, cmd.Dir)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
	}
	return cmd
}
