//go:build e2e

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// scratch makes a private folder. Those of t.TempDir are out of reach for other
// accounts, and can be too deep to hold a Unix socket.
func scratch(t testing.TB, label string) string {
	t.Helper()
	dir, err := os.MkdirTemp(suite.dir, label+"-")
	must(t, err)
	return dir
}

func writeFile(t testing.TB, path, content string, mode fs.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), mode))
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
