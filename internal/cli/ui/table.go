package ui

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"
)

// window is how many rows a table holds back to size its columns.
const window = 1000

// A Listing prints items as they come, as a table or as one JSON array.
type Listing[T any] struct {
	out    *bufio.Writer
	asJSON bool
	row    func(T) []string
	// screen is the terminal's width, to which the last column is cut; 0 cuts nothing.
	screen int
	widths []int
	held   [][]string
	// Count is the number of items so far.
	Count int
}

// NewListing starts a listing on w. The caller ends it with Close.
func NewListing[T any](w io.Writer, asJSON bool, header []string, row func(T) []string) *Listing[T] {
	return &Listing[T]{
		out: bufio.NewWriter(w), asJSON: asJSON, row: row,
		screen: width(w), widths: make([]int, len(header)), held: [][]string{header},
	}
}

// Add prints one item.
func (l *Listing[T]) Add(item T) error {
	if l.Count++; !l.asJSON {
		if l.held = append(l.held, l.row(item)); len(l.held) < window {
			return nil
		}
		return l.flush()
	}
	data, err := json.Marshal(item)
	if err != nil {
		return err
	}
	before := ",\n"
	if l.Count == 1 {
		before = "[\n"
	}
	_, err = fmt.Fprintf(l.out, "%s%s", before, data)
	return err
}

// Close prints what is left. A table with no rows has no header either.
func (l *Listing[T]) Close() error {
	switch {
	case l.asJSON && l.Count == 0:
		fmt.Fprintln(l.out, "[]")
	case l.asJSON:
		fmt.Fprintln(l.out, "\n]")
	case l.Count > 0:
		return l.flush()
	}
	return l.out.Flush()
}

func (l *Listing[T]) flush() error {
	for _, row := range l.held {
		for i := range row {
			row[i] = Safe(row[i])
			l.widths[i] = max(l.widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	for _, row := range l.held {
		var line strings.Builder
		for i, cell := range row[:len(row)-1] {
			fmt.Fprintf(&line, "%-*s  ", l.widths[i], cell)
		}
		last := []rune(row[len(row)-1])
		if room := max(l.screen-utf8.RuneCountInString(line.String()), 12); l.screen > 0 && len(last) > room {
			last = append(last[:room-1], '…')
		}
		fmt.Fprintln(l.out, strings.TrimRight(line.String()+string(last), " "))
	}
	l.held = l.held[:0]
	return l.out.Flush()
}

// Fields prints labelled values, one a line, and leaves out the empty ones.
type Fields struct{ Out io.Writer }

// Add prints one value.
func (f Fields) Add(label, value string) {
	if value != "" {
		fmt.Fprintf(f.Out, "%-12s %s\n", label, Safe(value))
	}
}

// Time writes a moment for people, in UTC. The zero time is "".
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// Count writes a number with its noun: "1 name", "2 names".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
