package gemcli

import (
	"github.com/spf13/cobra"

	"github.com/autosignca/autosign-ca/internal/cli/ui"
)

// Command returns the tree of commands, for the manual.
func Command(t *ui.Terminal) *cobra.Command { return (&app{Terminal: t}).root() }
