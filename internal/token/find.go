package token

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/autosignca/autosign-ca/internal/reason"
	"github.com/autosignca/autosign-ca/internal/secret"
)

// MaxCandidates bounds the work that one password can cause.
const MaxCandidates = 16

const (
	maxHeader    = 512  // characters
	maxSignature = 1366 // RSA-8192
)

// A Candidate is a stretch of text in the shape of a JWT. Nothing in it is verified.
type Candidate struct {
	header header
	// signed is "header.payload". tail starts with the signature, and may run on into
	// noise: only the key tells where it ends.
	signed, tail secret.Text
}

type header struct {
	Algorithm string          `json:"alg"`
	KeyID     string          `json:"kid"`
	Critical  json.RawMessage `json:"crit"`
}

// escapes matches what terminals and quoting put inside a long line: colour
// codes, and line breaks written out as \n.
var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\x1b|\\e|\\u001[bB]|\\033|\\x1[bB])\[[0-9;?]*[A-Za-z]|\\+[nrt]`)
})

// Find returns the tokens in text, by their shape alone. It reads through
// wrapped and indented lines, colours, quoting and UTF-16's zero bytes.
func Find(text secret.Text) ([]Candidate, error) {
	var found []Candidate
	parts := strings.Split(squeeze(text.Reveal()), ".")
	for i := 0; i+2 < len(parts); i++ {
		payload := parts[i+1]
		if !startsObject(payload) || strings.ContainsFunc(payload, outsideBase64) {
			continue
		}
		encoded, head, ok := headerEnding(parts[i])
		if !ok {
			continue
		}
		tail := parts[i+2]
		if end := strings.IndexFunc(tail, outsideBase64); end >= 0 {
			tail = tail[:end]
		}
		c := Candidate{head, secret.New(encoded + "." + payload), secret.New(tail[:min(len(tail), longestSignature(head.Algorithm))])}
		if slices.ContainsFunc(found, c.equals) {
			continue
		}
		if found = append(found, c); len(found) > MaxCandidates {
			return nil, reason.New(reason.TooManyTokens, "the challenge password holds more than %d tokens", MaxCandidates)
		}
	}
	return found, nil
}

func (c Candidate) equals(other Candidate) bool {
	// RSA's tail may end in noise, and 342 characters are its shortest signature.
	a, b := c.tail.Reveal(), other.tail.Reveal()
	return c.signed.Reveal() == other.signed.Reveal() && a[:min(len(a), 342)] == b[:min(len(b), 342)]
}

// squeeze drops everything that may interrupt a token without ending it.
func squeeze(text string) string {
	text = strings.ReplaceAll(text, "\x00", "")
	if strings.ContainsAny(text, "\x1b\\") {
		text = escapes().ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r == '\\' {
			return -1
		}
		return r
	}, text)
}

// headerEnding finds the JWT header with which text ends, whatever runs into its front.
func headerEnding(text string) (string, header, bool) {
	for start := len(text) - 1; start >= max(len(text)-maxHeader, 0) && !outsideBase64(rune(text[start])); start-- {
		if !startsObject(text[start:]) {
			continue
		}
		var head header
		data, err := base64.RawURLEncoding.DecodeString(text[start:])
		if err == nil && json.Unmarshal(data, &head) == nil && head.Algorithm != "" {
			return text[start:], head, true
		}
	}
	return "", header{}, false
}

// startsObject reports whether base64 text starts with "{" and a quote or white space.
func startsObject(text string) bool {
	return strings.HasPrefix(text, "ey") || strings.HasPrefix(text, "ew")
}

func outsideBase64(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// longestSignature is exact for every algorithm that we verify but RSA.
func longestSignature(algorithm string) int {
	switch algorithm {
	case "HS256":
		return 43
	case "HS384":
		return 64
	case "HS512", "ES256", "EdDSA":
		return 86
	}
	return maxSignature
}
