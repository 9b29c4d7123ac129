package hook

import (
	"fmt"

	"github.com/autosignca/autosign-ca/internal/names"
	"github.com/autosignca/autosign-ca/internal/policy"
	"github.com/autosignca/autosign-ca/internal/reason"
)

// NextStep adds what every refusal by the hook needs: Puppet Server never asks
// again about a request that is pending.
func NextStep(r *reason.Refusal, name string) *reason.Refusal {
	if r.Code == reason.RuleHeld {
		return r.WithHint("review the request, then run `puppetserver ca sign --certname %s`, or `puppetserver ca clean --certname %[1]s` to drop it", name)
	}
	if names.Check(name) != nil {
		name = "NAME" // never offer a stranger's text for pasting into a shell
	}
	return r.WithHint("%s; then run `puppetserver ca clean --certname %s`, since Puppet Server does not ask again about a pending request", r.Hint, name)
}

// Warnings says what the challenge password gives away. Puppet Server serves a
// pending request to anyone who knows its name.
func Warnings(d *policy.Decision, signed bool) []string {
	if d == nil {
		return nil
	}
	var warnings []string
	for _, id := range d.Exposed {
		warning := fmt.Sprintf("the challenge password holds the secret of key %s: rotate that secret", id)
		if !signed {
			warning += "; Puppet Server now serves it to anyone who knows the name"
		}
		warnings = append(warnings, warning)
	}
	if id := d.TokenID(); id != "" && !signed {
		warnings = append(warnings, fmt.Sprintf("the pending request holds a live token, which Puppet Server serves to anyone "+
			"who knows the name: clean the request, or run `autosign journal revoke %s`", id))
	}
	return warnings
}
