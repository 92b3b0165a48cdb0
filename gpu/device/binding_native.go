//go:build wgpunext

package device

import (
	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
	"github.com/remeanflow/remeanflow/gpu/device/internal/native"
)

// BuiltWithHalf reports whether this build can use half precision and tensor cores on any device.
const BuiltWithHalf = true

// compilesInParallel reports whether the binding's Compile may run beside any other call.
const compilesInParallel = true

func allAdapters() ([]binding.Adapter, error) { return native.Adapters() }
