//go:build !linux

package device

// localHeap is the bytes of an open adapter's own memory, or 0 if that is unknown.
func localHeap(Info) uint64 { return 0 }
