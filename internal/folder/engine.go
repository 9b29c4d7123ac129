package folder

import (
	"context"

	"github.com/autosignca/autosign-ca/internal/config"
	"github.com/autosignca/autosign-ca/internal/store"
	"github.com/autosignca/autosign-ca/internal/store/bolt"
)

// openStore opens the engine that c chooses. It gives store.ErrNoCA if that holds none.
func (f Folder) openStore(_ context.Context, _ *config.Config) (store.Store, error) {
	s, err := bolt.Open(f.Path(StoreFile))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// createStore fills the engine that c chooses, all or nothing. It gives store.ErrExists if that holds a CA.
func (f Folder) createStore(_ context.Context, _ *config.Config, fill store.Filler) error {
	return bolt.Create(f.Path(StoreFile), fill)
}
