//go:build !unix

package main

import "os"

// notifyPauses does nothing, since this system has no SIGUSR1.
func notifyPauses(chan<- os.Signal) {}
