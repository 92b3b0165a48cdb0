package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version names the commit and the build tags, which the Go tool has stamped on the binary.
func version() string {
	release, tags := "(unknown)", "none"
	if info, ok := debug.ReadBuildInfo(); ok {
		release = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "-tags" {
				tags = setting.Value
			}
		}
	}
	return fmt.Sprintf("remeanflow %s, %s/%s, build tags: %s", release, runtime.GOOS, runtime.GOARCH, tags)
}
