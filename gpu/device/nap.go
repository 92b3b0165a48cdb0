package device

// #cgo CFLAGS: -std=gnu23
// #include <unistd.h>
import "C"

import "time"

// nap sleeps in C: time.Sleep in an idle process takes at least a millisecond,
// which is longer than a small training step on a GPU.
func nap(d time.Duration) { C.usleep(C.useconds_t(d.Microseconds())) }
