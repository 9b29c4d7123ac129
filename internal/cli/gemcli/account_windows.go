package gemcli

import (
	"io/fs"
	"os"
)

// Puppet Server does not run on Windows, so there is no account to act for, and a file's mode says nothing.

func (*account) act(fn func()) error {
	fn()
	return nil
}

func may(path string, _ right) error {
	_, err := os.Stat(path)
	return err
}

func openToAll(fs.FileInfo, right) bool { return false }
