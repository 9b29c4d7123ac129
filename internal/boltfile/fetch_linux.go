package boltfile

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxYields bounds the spinning of a goroutine that has nobody to yield to.
const maxYields = 8

// fetch has the kernel read a part of a mapped file, and runs other goroutines meanwhile.
// Go cannot see a page fault, so one that goes to the disk would keep its processor from all of them.
func fetch(mapped []byte) {
	if cached(mapped) {
		return
	}
	_ = unix.Madvise(mapped, unix.MADV_WILLNEED) // if it fails, the fault still reads
	for range maxYields {
		if runtime.Gosched(); cached(mapped) {
			return
		}
	}
}

// cached is false only if the kernel says that it lacks the first page.
func cached(mapped []byte) bool {
	var state byte
	_, _, failed := unix.RawSyscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), 1, uintptr(unsafe.Pointer(&state)))
	return failed != 0 || state&1 == 1
}
