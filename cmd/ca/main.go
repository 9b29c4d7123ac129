// Command ca is the certificate authority, and the commands that run it.
package main

import (
	"os"

	"github.com/autosignca/autosign-ca/internal/cli/cacli"
	"github.com/autosignca/autosign-ca/internal/cli/ui"
)

func main() { os.Exit(cacli.Run(ui.System("ca"), os.Args[1:])) }
