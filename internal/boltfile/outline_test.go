package boltfile

import (
	"hash/fnv"
	"testing"
)

// Files hold this hash, so another way to make it needs a new format version.
func TestTheOutlineIsHashedAsReleased(t *testing.T) {
	db, err := Open(filled(t), format, true)
	must(t, err)
	defer db.Close()
	want := fnv.New64a()
	_, _ = want.Write([]byte("666f726d6174 666f726d6174;6b65792d30303030 6b65792d30333939;0;"))
	must(t, db.View(func(tx Tx) error {
		if got := tx.In(Meta).Sequence(); got != want.Sum64() {
			t.Errorf("got %x, want %x", got, want.Sum64())
		}
		return nil
	}))
}
