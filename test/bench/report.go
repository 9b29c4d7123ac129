//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
)

// samples hold one value for each round.
type samples []float64

func (s *samples) add(value float64) { *s = append(*s, value) }

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over divides round by round, since neighbouring turns met the same machine.
func (s samples) over(other samples) (ratios samples) {
	for round := range s {
		ratios.add(s[round] / other[round])
	}
	return ratios
}

// number keeps three digits, and all that come before the point.
func number(value float64) string {
	decimals := 0
	for limit := 99.95; value < limit && decimals < 2 && value != float64(int(value)); limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// A goal bounds a median from one side, or from none.
type goal struct{ atLeast, atMost float64 }

func (g goal) judge(median float64) string {
	text, met := "", false
	switch {
	case g.atLeast > 0:
		text, met = fmt.Sprint("at least ", g.atLeast), median >= g.atLeast
	case g.atMost > 0:
		text, met = fmt.Sprint("at most ", g.atMost), median <= g.atMost
	default:
		return ""
	}
	if met {
		return text + ": met"
	}
	return text + ": **missed**"
}

// A report prints Markdown tables, and collects what the chart shows.
type report struct {
	out    io.Writer
	panels []panel
}

func (r *report) table(format string, args ...any) {
	fmt.Fprintf(r.out, "\n| %s | Median | Range | Goal |\n|---|--:|--:|---|\n", fmt.Sprintf(format, args...))
}

func (r *report) line(s samples, g goal, format string, args ...any) {
	fmt.Fprintf(r.out, "| %s | %s | %s–%s | %s |\n",
		fmt.Sprintf(format, args...), number(s.median()), number(slices.Min(s)), number(slices.Max(s)), g.judge(s.median()))
}
