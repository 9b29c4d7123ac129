// Package hook is autosign-validator, the policy executable for Puppet Server.
// It takes no flags: a certname such as "--help" must not make it exit 0.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/autosignca/autosign-ca/internal/config"
	"github.com/autosignca/autosign-ca/internal/csr"
	"github.com/autosignca/autosign-ca/internal/journal"
	"github.com/autosignca/autosign-ca/internal/logging"
	"github.com/autosignca/autosign-ca/internal/policy"
	"github.com/autosignca/autosign-ca/internal/reason"
	"github.com/autosignca/autosign-ca/internal/validator"
)

// maxDrain bounds how much of an oversized input is read for Puppet Server's sake.
const maxDrain = 64 << 20

// Run decides on one request, and returns the exit code: 0 signs, 1 does not.
func Run(ctx context.Context, args []string, stdin io.Reader, stderr io.Writer, getenv config.Getenv) int {
	// Puppet Server fails the request if its write to us breaks, so this comes first.
	input, err := io.ReadAll(io.LimitReader(stdin, csr.MaxSize+1))
	_, _ = io.CopyN(io.Discard, stdin, maxDrain)
	if err == nil {
		err = run(ctx, args, input, stderr, getenv)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "failed to validate token\nautosign-validator: error: %v\n", err)
	if refusal := reason.From(err); refusal != nil {
		fmt.Fprintf(stderr, "autosign-validator: hint: %s\n", refusal.Hint)
	}
	return 1
}

func run(ctx context.Context, args []string, input []byte, stderr io.Writer, getenv config.Getenv) error {
	if len(args) != 1 {
		return errors.New("usage: autosign-validator NAME < csr.pem")
	}
	name := args[0]
	c, err := config.LoadAsGem(config.Find(getenv), getenv)
	if err != nil {
		return err
	}
	if c.Path == "" && c.JWT.Secret.IsZero() {
		return fmt.Errorf("there is no configuration at %s; run `autosign config setup` as root", strings.Join(config.SearchPath(getenv), ", "))
	}
	log, closeLog := logging.Open(c, stderr)
	defer closeLog()

	d, err := approve(ctx, c, log, name, input)
	for _, warning := range Warnings(d, err == nil) {
		log.Warn(warning, "name", name)
		if c.General.LogFile != "" || !log.Enabled(ctx, slog.LevelWarn) {
			fmt.Fprintf(stderr, "autosign-validator: warning: %s\n", warning)
		}
	}
	if refusal := reason.From(err); refusal != nil {
		err = NextStep(refusal, name)
	}
	if err == nil {
		log.Info("token validated successfully", "name", name, "rule", d.Rule, "token", d.TokenID())
	} else if c.General.LogFile != "" { // standard error gets the plain words
		log.Error("unable to validate token", "name", fmt.Sprintf("%.260s", name), "reason", reason.CodeOf(err), "error", err)
	}
	return err
}

// approve returns nil only once the request is granted and its spends are durable.
func approve(ctx context.Context, c *config.Config, log *slog.Logger, name string, input []byte) (*policy.Decision, error) {
	req, err := csr.Parse(name, input)
	if err != nil {
		return nil, err
	}
	h, err := New(c, log)
	if err != nil {
		return nil, err
	}
	if len(h.Policy.Keys.Keys()) > 0 && !req.Password.IsZero() {
		if err := h.Journal.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	for {
		now := time.Now()
		d, err := h.Decide(ctx, req, now, false)
		if err != nil {
			return d, err
		}
		if d.Refusal != nil {
			return d, d.Refusal
		}
		if len(d.Grant.Spends()) == 0 {
			return d, nil
		}
		// A refusal here means that another process won the token, which Decide will now see.
		if err := h.Journal.Spend(ctx, use(req, now), d.Grant.Spends()...); reason.From(err) == nil {
			return d, err
		}
	}
}

// A Hook is a policy with the journal that counts its tokens.
type Hook struct {
	Policy  *policy.Policy
	Journal journal.File
}

// New sets up the hook that c describes.
func New(c *config.Config, log *slog.Logger) (*Hook, error) {
	p, err := policy.Load(c, log)
	if err != nil {
		return nil, err
	}
	h := &Hook{Policy: p, Journal: journal.At(c.JWT.JournalFile)}
	h.Journal.RetryWindow = c.JWT.RetryWindow.Std()
	return h, nil
}

// Decide is the hook's whole path but for the spend. A dry run runs no policy program.
func (h *Hook) Decide(ctx context.Context, req *csr.Request, now time.Time, dryRun bool) (*policy.Decision, error) {
	unspent := func(ctx context.Context, spends ...journal.Spend) error {
		return h.Journal.Check(ctx, use(req, now), spends...)
	}
	return h.Policy.Decide(ctx, policy.Input{
		Request: validator.Request{Request: req, Now: now, Unspent: unspent}, Hook: true, DryRun: dryRun,
	})
}

func use(req *csr.Request, now time.Time) journal.Use {
	return journal.Use{Name: req.Name, Key: csr.KeyID(req.PublicKey), At: now.UTC()}
}
