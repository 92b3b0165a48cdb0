//go:build !linux

package device

// Only on Linux is the Vulkan loader asked for what WebGPU does not tell.

func cards() []Info        { return nil }
func loadable(string) bool { return false }
