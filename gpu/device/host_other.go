//go:build !linux

package device

import (
	"embed"
	"io/fs"
)

// Only on Linux are the Vulkan loader and the kernel's files asked for what WebGPU does not tell.

func cards() []Info        { return nil }
func loadable(string) bool { return false }
func hostFiles() fs.FS     { return embed.FS{} }
