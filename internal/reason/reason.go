// Package reason gives every "no" a stable code, a detail and a next step.
package reason

import (
	"errors"
	"fmt"
)

// A Code names one kind of refusal. Users' scripts and dashboards match on it.
type Code string

// A Refusal is an error that is safe to show to whoever asked: it never holds
// a token, a password or a secret.
type Refusal struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}

// New returns a refusal whose next step is the code's usual remedy.
func New(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Detail: fmt.Sprintf(format, args...), Hint: code.Remedy()}
}

// WithHint returns a copy of r with another next step.
func (r *Refusal) WithHint(format string, args ...any) *Refusal {
	return &Refusal{Code: r.Code, Detail: r.Detail, Hint: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Detail }

// From returns the refusal in err's chain, or nil.
func From(err error) *Refusal {
	r, _ := errors.AsType[*Refusal](err)
	return r
}

// CodeOf returns the code of the refusal in err's chain, or "".
func CodeOf(err error) Code {
	if r := From(err); r != nil {
		return r.Code
	}
	return ""
}
