package boltfile

import (
	"fmt"
	"hash/fnv"
)

// Were a bucket's pointer to its first page damaged, any other page could pass for the whole bucket.
// So each commit notes a hash of the buckets' outline, as Meta's sequence. Zero there is no note.

// outline hashes each bucket's first key, last key and sequence.
func (db *DB) outline(tx Tx) uint64 {
	sum := fnv.New64a()
	for _, name := range db.format.allBuckets() {
		tx.at(name, nil)
		b, _ := tx.at(name, []byte{0xFF})
		cursor := b.Cursor()
		first, _ := cursor.First()
		var last []byte
		if first != nil { // in a bucket that was just emptied, Last never returns
			last, _ = cursor.Last()
		}
		_, _ = fmt.Fprintf(sum, "%x %x;", first, last)
		if name != Meta {
			_, _ = fmt.Fprint(sum, b.Sequence(), ";")
		}
	}
	return sum.Sum64()
}

func (db *DB) checkOutline(tx Tx) {
	if found, noted := db.outline(tx), tx.In(Meta).Sequence(); noted != 0 && noted != found {
		panic("a bucket is not as it was last written")
	}
}

func (db *DB) noteOutline(tx Tx) error { return tx.In(Meta).SetSequence(db.outline(tx)) }
