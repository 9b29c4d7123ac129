package cacli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/autosignca/autosign-ca/internal/cli/mint"
	"github.com/autosignca/autosign-ca/internal/cli/ui"
	"github.com/autosignca/autosign-ca/internal/folder"
	"github.com/autosignca/autosign-ca/internal/pki"
)

func (a *app) initCommand() *cobra.Command {
	o := folder.InitOptions{KeyType: pki.RSA4096}
	var hostnames []string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make a new CA",
		Long: `Makes a root, a signing CA, a store and, unless there is a configuration already,
a commented ca.yaml with a random secret. It never overwrites.`,
		Example: "  ca init --hostname ca.example.com --listen :8140",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Hostnames, err = mint.ParseAltNames(hostnames); err != nil {
				return fmt.Errorf("--hostname: %w", err)
			}
			if err := a.initialise(cmd.Context(), o); err != nil {
				return err
			}
			a.Hintf("start it with `ca serve`, and keep a copy of its keys somewhere safe with `ca backup`")
			return nil
		},
	}
	cmd.Flags().Var(&o.KeyType, "key-type", keyTypeHelp+"; Puppet Server can take back only RSA")
	cmd.Flags().StringArrayVar(&hostnames, "hostname", nil, "a `name` by which agents reach the CA (default puppet, and this host's name)")
	cmd.Flags().StringVar(&o.Listen, "listen", "", "the `address` to serve on (default 127.0.0.1:8140)")
	return cmd
}

func (a *app) initialise(ctx context.Context, o folder.InitOptions) error {
	f := a.folder()
	o.By = "local:" + a.user()
	bundle, err := f.Init(ctx, o)
	if err != nil {
		return err
	}
	fields := ui.Fields{Out: a.Out}
	fields.Add("folder", f.Dir)
	fields.Add("settings", f.ConfigPath())
	fields.Add("fingerprint", pki.BundleFingerprint(bundle))
	return nil
}
