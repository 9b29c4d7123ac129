package authority

import (
	"context"

	"github.com/autosignca/autosign-ca/internal/api"
	"github.com/autosignca/autosign-ca/internal/finding"
)

// Doctor checks the CA as it stands.
func (a *Authority) Doctor(ctx context.Context, _ Caller, _ api.None) (finding.List, error) {
	chain, err := a.CRLs(ctx)
	if err != nil {
		return nil, err
	}
	found := chain.Expiries(a.Now())
	if err := a.store.Check(ctx); err != nil {
		found.Fail("store", "", "%v", err)
	} else {
		found.OK("store", "the store is whole")
	}
	return found, nil
}
