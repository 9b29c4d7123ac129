package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/autosignca/autosign-ca/internal/config"
	"github.com/autosignca/autosign-ca/internal/csr"
	"github.com/autosignca/autosign-ca/internal/facts"
	"github.com/autosignca/autosign-ca/internal/limits"
	"github.com/autosignca/autosign-ca/internal/reason"
	"github.com/autosignca/autosign-ca/internal/validator"
)

// An Override is how far an operator chooses to go past the limits.
type Override struct {
	// AltNames grants host names and addresses that nobody lists.
	AltNames bool
	// Force goes past the token and the rule. It never grants pp_cli_auth, and
	// leaves out the extensions that are not Puppet's.
	Force bool
}

// ByHand decides on a waiting request that an operator signs. The operator
// stands in for the validators; the rule and the proofs that the request
// brought still bind.
func (p *Policy) ByHand(req *csr.Request, from netip.Addr, proofs []validator.Proof, over Override) *Decision {
	d := &Decision{Name: req.Name, Proofs: proofs}
	rule, err := p.admissible(req.Name, d)
	all := lists(rule, proofs)
	content, verdicts := limits.Apply(req.Name, req.Content, all)
	d.Verdicts = verdicts
	if over.AltNames && !slices.ContainsFunc(all, func(l limits.Limits) bool { return l.ListsAltNames() }) {
		for i, v := range verdicts {
			if v.Refusal != nil && v.Refusal.Code == reason.AltNameNotGranted {
				verdicts[i].Refusal, verdicts[i].AllowedBy = nil, []string{"the operator"}
			}
		}
	}
	d.Refusal = cmp.Or(reason.From(err), checkForeign(req), limits.FirstRefusal(verdicts))
	grant := &Grant{Name: req.Name, PublicKey: req.PublicKey, Content: content, Rule: d.Rule, Proofs: proofs}
	if rule != nil {
		d.Refusal, grant.TTL = cmp.Or(d.Refusal, checkAddress(rule, from), checkHeld(rule, proofs)), rule.TTL.Std()
	}
	if _, admin := content.Facts[facts.CLIAuth]; admin {
		d.Refusal = verdicts[slices.IndexFunc(verdicts, func(v limits.Verdict) bool { return v.Fact == string(facts.CLIAuth) })].Refusal
	} else if over.Force || d.Refusal == nil {
		d.Refusal, d.Grant = nil, grant
	} else {
		d.Refusal = d.Refusal.WithHint("%s; or, to sign it all the same, run `ca sign --force %s`", d.Refusal.Hint, req.Name)
	}
	return d
}

// checkHeld keeps `hold` to its meaning: a valid proof, and then a person.
func checkHeld(rule *config.Rule, proofs []validator.Proof) *reason.Refusal {
	if rule.Action != config.Hold || Satisfies(rule, proofs) {
		return nil
	}
	return reason.New(reason.NoProof, "rule %s wants a valid proof before a person signs, and the request brought none", rule.Name).
		WithHint("have the node ask again with a token")
}

// Satisfies reports whether proofs are the ones that rule asks for.
func Satisfies(rule *config.Rule, proofs []validator.Proof) bool {
	answers := make([]Answer, len(proofs))
	for i, proof := range proofs {
		answers[i] = Answer{Validator: proof.Validator, Advisory: !accepts(rule, proof.Validator)}
	}
	return checkAnswers(rule, answers) == nil
}
