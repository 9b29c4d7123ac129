package config

import (
	"errors"
	"strings"
)

// A LogFormat is how log lines are written.
type LogFormat string

// The formats. Text is the zero value, so that naming it changes nothing.
const (
	LogText LogFormat = ""
	LogJSON LogFormat = "json"
)

// UnmarshalText reads a format in any letter case.
func (f *LogFormat) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "text":
		*f = LogText
	case "json":
		*f = LogJSON
	default:
		return errors.New("want text or json")
	}
	return nil
}
