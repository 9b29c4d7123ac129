// Command autosign-validator is a policy executable for Puppet Server's autosign setting.
package main

import (
	"context"
	"os"

	"github.com/autosignca/autosign-ca/internal/hook"
)

func main() {
	os.Exit(hook.Run(context.Background(), os.Args[1:], os.Stdin, os.Stderr, os.Getenv))
}
