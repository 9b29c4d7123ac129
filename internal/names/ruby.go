package names

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/autosignca/autosign-ca/internal/reason"
)

const (
	// Ruby's expressions need a backtracking engine, so each match gets a time limit.
	matchTimeout  = 250 * time.Millisecond
	maxExpression = 4096
)

// ParseGemPattern reads the certname of a gem-format token as the gem does:
// what stands between the first and the last slash is a regular expression,
// not anchored, and any other text is compared exactly.
func ParseGemPattern(text string) (Pattern, error) {
	_, rest, _ := strings.Cut(text, "/")
	rest = strings.TrimLeft(rest, "/")
	end := strings.LastIndexByte(rest, '/')
	if end < 0 {
		return Exactly(text), nil
	}
	match, err := compileRuby(rest[:end], false)
	if err != nil {
		return Pattern{}, fmt.Errorf("the regular expression cannot be used: %w", err)
	}
	return Pattern{text: text, match: match}, nil
}

// ForGem writes p as the certname of a gem-format token. The gem has no globs.
// A regular expression stays as typed, and so is not anchored there.
func (p Pattern) ForGem() string {
	if p.IsExact() || p.IsRegex() {
		return p.text
	}
	return "/" + globExpression(p.text) + "/"
}

func compileRuby(expr string, whole bool) (func(string) (bool, error), error) {
	if len(expr) > maxExpression {
		return nil, fmt.Errorf("it is longer than %d bytes", maxExpression)
	}
	translated, err := translateRuby(expr)
	if err != nil {
		return nil, err
	}
	if whole {
		translated = `\A(?:` + translated + `)\z`
	}
	re, err := regexp2.Compile(translated, regexp2.RE2)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = matchTimeout
	return func(name string) (bool, error) {
		ok, err := re.MatchString(name)
		if err != nil {
			return false, reason.New(reason.PatternFailed, "matching %q against /%s/ took too long", name, expr)
		}
		return ok, nil
	}, nil
}

// translateRuby rewrites what Ruby spells differently from regexp2. What the
// two would read differently and has no rewrite is an error, never a guess.
func translateRuby(expr string) (string, error) {
	var out strings.Builder
	inClass, depth := false, 0
	for rest := expr; rest != ""; {
		n, text := 1, rest[:1]
		switch {
		case rest[0] == '\\':
			var err error
			if n, text, err = translateEscape(rest, inClass); err != nil {
				return "", err
			}
		case inClass && strings.HasPrefix(rest, "[:") && strings.Contains(rest, ":]"):
			n = strings.Index(rest, ":]") + 2
			text = rest[:n]
		case inClass && (rest[0] == '[' || strings.HasPrefix(rest, "&&")):
			return "", errors.New("nested and intersected character classes are not supported")
		case inClass:
			inClass = rest[0] != ']'
		case strings.HasPrefix(rest, "[]"), strings.HasPrefix(rest, "[^]"):
			return "", errors.New(`write a leading ] in a character class as \]`)
		case rest[0] == '[':
			inClass = true
		case strings.HasPrefix(rest, "{,"):
			n, text = 2, "{0,"
		case rest[0] == '{' && isOptionalCount(rest):
			return "", errors.New("write x{n}? as (x{n})?")
		case rest[0] == '(' && rest != expr && isOptionSwitch(rest):
			return "", errors.New("put (?i) at the start, or write (?i:...)")
		case rest[0] == '(':
			depth++
		case rest[0] == ')':
			// Left alone, "a)|(b" would slip out of the anchors around it.
			if depth--; depth < 0 {
				return "", errors.New("it has an unmatched )")
			}
		}
		out.WriteString(text)
		rest = rest[n:]
	}
	return out.String(), nil
}

// translateEscape returns the length of the escape that starts rest, and its rewrite.
func translateEscape(rest string, inClass bool) (int, string, error) {
	if len(rest) < 2 {
		return 0, "", errors.New("it ends in a backslash")
	}
	class := func(posix string) string {
		if inClass {
			return "[:" + posix + ":]"
		}
		return "[[:" + posix + ":]]"
	}
	switch c := rest[1]; {
	case c == 'h':
		return 2, class("xdigit"), nil
	case c == 'H':
		return 2, class("^xdigit"), nil
	case c == 'p' && strings.HasPrefix(rest[2:], "{"):
		name, _, _ := strings.Cut(rest[3:], "}")
		switch posix := strings.ToLower(name); posix {
		case "alnum", "alpha", "digit", "lower", "upper", "word", "xdigit":
			return min(len(name)+4, len(rest)), class(posix), nil
		}
	case c == 'Z':
		return 2, `\z`, nil // names hold no newline
	case strings.IndexByte("CEgKMNOQRXyY", c) >= 0:
		return 0, "", fmt.Errorf(`\%c is not supported`, c)
	}
	return 2, rest[:2], nil
}

// isOptionalCount spots x{2}?, which is lazy elsewhere but optional in Ruby.
func isOptionalCount(rest string) bool {
	return strings.HasPrefix(strings.TrimLeft(rest[1:], "0123456789"), "}?")
}

// isOptionSwitch spots (?i), which in Ruby also groups all that follows it.
func isOptionSwitch(rest string) bool {
	return strings.HasPrefix(rest, "(?") && strings.HasPrefix(strings.TrimLeft(rest[2:], "imx-"), ")")
}
