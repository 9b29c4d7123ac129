package boltfile

import (
	"bytes"
	"encoding/binary"
	"sort"
	"unsafe"

	bolt "go.etcd.io/bbolt"
)

// bbolt believes a page's count of entries, even in its own check. One flipped
// bit there hides whole records, each with a good checksum, and so revives spent
// tokens and revoked certificates. But a page also says where its entries end,
// and this file holds the one against the other. It panics, for guard to report.

// These are of bbolt's file format, version 2.
const (
	headerSize, entrySize, bucketSize = 16, 16, 16
	branchFlag                        = 1
	// maxDepth is beyond any tree, so only a loop reaches it.
	maxDepth = 64
)

// A page is a header, the entries, and then the keys and values that they point at.
type page []byte

func (p page) isBranch() bool { return binary.NativeEndian.Uint16(p[8:]) == branchFlag }
func (p page) count() int     { return int(binary.NativeEndian.Uint16(p[10:])) }
func (p page) overflow() int  { return int(binary.NativeEndian.Uint32(p[12:])) }

// entry gives the offset and the size of a key, and the bytes that describe its value or child.
func (p page) entry(i int) (start, size int, rest []byte) {
	at := headerSize + i*entrySize
	fields := p[at : at+entrySize]
	if !p.isBranch() {
		fields = fields[4:] // past the flags
	}
	return at + int(binary.NativeEndian.Uint32(fields)), int(binary.NativeEndian.Uint32(fields[4:])), fields[8:]
}

func (p page) key(i int) []byte {
	start, size, _ := p.entry(i)
	return p[start : start+size]
}

// above returns the index of the first key that sorts after key.
func (p page) above(key []byte) int {
	end := headerSize
	if len(p) > headerSize { // an empty bucket may be a header alone
		end, _, _ = p.entry(0)
	}
	if end != headerSize+p.count()*entrySize {
		panic("a page has the wrong count of records")
	}
	return sort.Search(p.count(), func(i int) bool { return bytes.Compare(p.key(i), key) > 0 })
}

// page returns a page as last committed. The memory is bbolt's map, and lasts as long as the transaction.
func (tx Tx) page(id uint64) page {
	info := tx.DB().Info()
	file := unsafe.Slice((*byte)(unsafe.Add(nil, info.Data)), tx.Size())
	// Slicing fails on a wild length, over which bbolt would loop for minutes.
	p := page(file[id*uint64(info.PageSize):])
	return p[:(1+p.overflow())*info.PageSize]
}

// node is page for a branch or a leaf. Were it longer than its entries need, a write would free the pages behind it.
func (tx Tx) node(id uint64) page {
	p, end := tx.page(id), 0
	if p.count() > 0 {
		start, size, rest := p.entry(p.count() - 1)
		if end = start + size; !p.isBranch() {
			end += int(binary.NativeEndian.Uint32(rest))
		}
	}
	if end > len(p) || end < len(p)-tx.DB().Info().PageSize {
		panic("a page has the wrong length")
	}
	return p
}

// descend checks the pages from p down to the leaf where key belongs. It returns
// that key's value, if any, and where the next leaf begins, or nil after the last.
func (tx Tx) descend(p page, key []byte) (value, next []byte) {
	for range maxDepth {
		i := p.above(key)
		if !p.isBranch() {
			if i > 0 && bytes.Equal(p.key(i-1), key) {
				start, size, rest := p.entry(i - 1)
				value = p[start+size:][:binary.NativeEndian.Uint32(rest)]
			}
			return value, next
		}
		if i = max(i, 1); i < p.count() {
			next = p.key(i)
		}
		_, _, child := p.entry(i - 1)
		p = tx.node(binary.NativeEndian.Uint64(child))
	}
	panic("its pages form a loop")
}

// at returns a bucket, having checked its pages on the way to key, and where the next leaf begins.
func (tx Tx) at(bucket string, key []byte) (b *bolt.Bucket, next []byte) {
	if b = tx.In(bucket); b.Root() != 0 {
		_, next = tx.descend(tx.node(uint64(b.Root())), key)
		return b, next
	}
	// A small bucket is a value in the root bucket, and a new one is not stored yet.
	if value, _ := tx.descend(tx.node(uint64(tx.Cursor().Bucket().Root())), []byte(bucket)); value != nil {
		tx.descend(value[bucketSize:], key)
	}
	return b, nil
}
