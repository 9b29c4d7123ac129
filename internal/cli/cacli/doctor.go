package cacli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/autosignca/autosign-ca/internal/api"
	"github.com/autosignca/autosign-ca/internal/client"
)

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Look for what is wrong here",
		Example: "  ca doctor",
		Args:    cobra.NoArgs,
	}
	jsonFlag(cmd, &asJSON)
	return a.operate(cmd, func(ctx context.Context, ca *session, _ []string) error {
		findings, err := client.Call(ctx, ca.Client, api.Doctor, api.None{})
		if err != nil {
			return err
		}
		return a.Findings(findings, asJSON)
	})
}
