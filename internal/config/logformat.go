package config

import (
	"errors"
	"strings"
)

// A LogFormat is how log lines are written. The zero value is text.
type LogFormat string

// The formats.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// UnmarshalText reads a format in any letter case.
func (f *LogFormat) UnmarshalText(text []byte) error {
	if *f = LogFormat(strings.ToLower(string(text))); *f != LogText && *f != LogJSON {
		return errors.New("want text or json")
	}
	return nil
}
