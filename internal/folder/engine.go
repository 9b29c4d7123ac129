package folder

import (
	"context"
	"fmt"

	"github.com/autosignca/autosign-ca/internal/config"
	"github.com/autosignca/autosign-ca/internal/secret"
	"github.com/autosignca/autosign-ca/internal/store"
	"github.com/autosignca/autosign-ca/internal/store/bolt"
	"github.com/autosignca/autosign-ca/internal/store/postgres"
)

// openStore opens the engine that c chooses. It gives store.ErrNoCA if that holds none.
func (f Folder) openStore(ctx context.Context, c *config.Config) (s store.Store, err error) {
	if c.Store.Postgres.IsZero() {
		s, err = bolt.Open(f.Path(StoreFile))
	} else {
		s, err = postgres.Open(ctx, database(c.Store))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// createStore fills the engine that c chooses, all or nothing. It gives store.ErrExists if that holds a CA.
func (f Folder) createStore(ctx context.Context, c *config.Config, fill store.Filler) error {
	if c.Store.Postgres.IsZero() {
		return bolt.Create(f.Path(StoreFile), fill)
	}
	return postgres.Create(ctx, database(c.Store), fill)
}

func database(c config.Store) postgres.Database {
	d := postgres.Database{URL: c.Postgres}
	if c.PasswordFile != "" {
		d.Password = func() (secret.Text, error) {
			password, err := config.ReadSecret(c.PasswordFile)
			if err != nil {
				err = fmt.Errorf("reading store.password_file: %w", err)
			}
			return password, err
		}
	}
	return d
}
