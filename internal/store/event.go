package store

import (
	"net/netip"
	"time"

	"github.com/autosignca/autosign-ca/internal/reason"
)

// An Action is a kind of event.
type Action string

// The actions. Only refusals are ever dropped from the audit trail.
const (
	Refused      Action = "refused"
	Signed       Action = "signed"
	Renewed      Action = "renewed"
	Revoked      Action = "revoked"
	Cleaned      Action = "cleaned"
	TokenMinted  Action = "token_minted"
	TokenRevoked Action = "token_revoked"
	RoleGranted  Action = "role_granted"
	RoleRevoked  Action = "role_revoked"
	CRLUpdated   Action = "crl_updated"
	Reloaded     Action = "reloaded"
	Created      Action = "created"
	Imported     Action = "imported"
	Exported     Action = "exported"
	BackedUp     Action = "backed_up"
	Restored     Action = "restored"
	Extended     Action = "extended"
)

// Actions lists every action.
func Actions() []Action {
	return []Action{
		Refused, Signed, Renewed, Revoked, Cleaned, TokenMinted, TokenRevoked, RoleGranted, RoleRevoked,
		CRLUpdated, Reloaded, Created, Imported, Exported, BackedUp, Restored, Extended,
	}
}

// An Event is one line of the audit trail.
type Event struct {
	At     time.Time `json:"at"`
	Action Action    `json:"action"`
	// Name is the certname, or a token's pattern.
	Name string `json:"name,omitempty"`
	// By is the caller's certname, or "local:USER" on the CA's own host. Anonymous callers have none.
	By     string     `json:"by,omitempty"`
	From   netip.Addr `json:"from,omitzero"`
	Serial Serial     `json:"serial,omitempty"`

	Rule       string   `json:"rule,omitempty"`
	Validators []string `json:"validators,omitempty"`
	TokenID    string   `json:"token_id,omitempty"`
	KeyID      string   `json:"key_id,omitempty"`
	// Minter is who minted the token, where the CA knows.
	Minter string `json:"minter,omitempty"`

	Refusal *reason.Refusal `json:"refusal,omitempty"`
	Detail  string          `json:"detail,omitempty"`
}
