package names

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Pattern is an exact name, a glob (* stays inside a label, ** crosses
// labels) or a /regular expression/ in Ruby's syntax. It matches whole names.
// The zero Pattern matches nothing.
type Pattern struct {
	text string
	// Every match starts and ends with these, which rules most names out at no cost.
	prefix, suffix string
	match          func(name string) (bool, error)
}

// ParsePattern reads a pattern. Names and globs are lower-cased.
func ParsePattern(text string) (Pattern, error) {
	if len(text) > 2 && text[0] == '/' && text[len(text)-1] == '/' {
		return parseRegex(text)
	}
	text = strings.ToLower(text)
	if strings.Contains(text, "***") || !isHostname(strings.ReplaceAll(strings.TrimRight(text, "."), "*", "x")) {
		return Pattern{}, errors.New("want a certname, a glob such as web*.example.com, or a /regular expression/")
	}
	first := strings.IndexByte(text, '*')
	if first < 0 {
		return Exactly(text), nil
	}
	// Compiled on first use: the hook starts once a request, and needs few of a site's patterns.
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(globExpression(text)) })
	return Pattern{
		text:   text,
		prefix: text[:first],
		suffix: text[strings.LastIndexByte(text, '*')+1:],
		match:  func(name string) (bool, error) { return compiled().MatchString(name), nil },
	}, nil
}

// Exactly returns the pattern that matches name alone.
func Exactly(name string) Pattern {
	return Pattern{text: name, prefix: name, suffix: name, match: func(n string) (bool, error) { return n == name, nil }}
}

func parseRegex(text string) (Pattern, error) {
	expr := text[1 : len(text)-1]
	match, err := compileRuby(expr, true)
	if err != nil {
		return Pattern{}, fmt.Errorf("the regular expression cannot be used: %w", err)
	}
	return Pattern{text: text, prefix: literalPrefix(expr), match: match}, nil
}

// literalPrefix returns text with which every whole match of expr must start.
func literalPrefix(expr string) string {
	if strings.Contains(expr, "|") {
		return ""
	}
	expr = strings.TrimPrefix(strings.TrimPrefix(expr, "^"), `\A`)
	end := strings.IndexFunc(expr, outsideLabel)
	if end < 0 {
		return expr
	}
	if strings.ContainsRune("?*+{(", rune(expr[end])) {
		end-- // a quantifier may make the last character optional
	}
	return expr[:max(end, 0)]
}

// globExpression writes a glob as a regular expression that Go and Ruby read alike.
func globExpression(glob string) string {
	return `\A` + strings.NewReplacer("**", ".*", "*", "[^.]*", ".", `\.`).Replace(glob) + `\z`
}

// Match reports whether p matches name. An error means that a regular
// expression ran out of time, and must never be taken for "no match".
func (p Pattern) Match(name string) (bool, error) {
	if p.match == nil || !strings.HasPrefix(name, p.prefix) || !strings.HasSuffix(name, p.suffix) {
		return false, nil
	}
	return p.match(name)
}

// IsRegex reports whether p is a regular expression.
func (p Pattern) IsRegex() bool { return strings.Contains(p.text, "/") }

// IsExact reports whether p is a plain name.
func (p Pattern) IsExact() bool { return p.text != "" && !strings.ContainsAny(p.text, "*/") }

// IsZero reports whether p is the zero Pattern.
func (p Pattern) IsZero() bool { return p.text == "" }

func (p Pattern) String() string { return p.text }

// MarshalText gives the pattern as typed.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText is ParsePattern.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePattern(string(text))
	return err
}

// Patterns match what any of them matches.
type Patterns []Pattern

// Match reports whether any pattern matches name.
func (ps Patterns) Match(name string) (bool, error) {
	for i := range ps {
		if ok, err := ps[i].Match(name); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

// Name reports whether one of the patterns is exactly name.
func (ps Patterns) Name(name string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return p.IsExact() && p.text == name })
}
