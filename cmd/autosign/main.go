// Command autosign mints and checks tokens with no CA, and looks after the hook.
package main

import (
	"os"

	"github.com/autosignca/autosign-ca/internal/cli/gemcli"
	"github.com/autosignca/autosign-ca/internal/cli/ui"
)

func main() { os.Exit(gemcli.Run(ui.System("autosign"), os.Args[1:])) }
