// Package logging opens the log that a configuration asks for.
package logging

import (
	"io"
	"log/slog"
	"os"

	"github.com/autosignca/autosign-ca/internal/config"
	"github.com/autosignca/autosign-ca/internal/durable"
)

// Open returns the logger of c, and a function that closes its file. A log file
// that cannot be opened must not stop a decision, so stderr then stands in. Values
// are quoted, so no stranger's text can forge a line.
func Open(c *config.Config, stderr io.Writer) (*slog.Logger, func()) {
	options := &slog.HandlerOptions{Level: c.General.LogLevel}
	log, closeFile := slog.New(slog.NewTextHandler(stderr, options)), func() {}
	if c.General.LogFile != "" {
		if f, err := durable.Open(c.General.LogFile, os.O_WRONLY|os.O_APPEND, 0o640); err != nil {
			log.Warn("logging to standard error, since the log file cannot be opened", "error", err)
		} else {
			log, closeFile = slog.New(slog.NewTextHandler(f, options)), func() { _ = f.Close() }
		}
	}
	for _, warning := range c.Warnings {
		log.Warn("a setting is ignored", "problem", warning)
	}
	return log, closeFile
}
