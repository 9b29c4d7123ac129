//go:build !linux

package boltfile

// fetch leaves the reading to page faults.
func fetch([]byte) {}
