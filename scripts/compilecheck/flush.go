//go:build linux

package main

// #cgo CFLAGS: -std=gnu23
// #include <stdio.h>
import "C"

func flushC() { C.fflush(nil) }
