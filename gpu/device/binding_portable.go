//go:build !wgpunext

package device

import (
	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
	"github.com/remeanflow/remeanflow/gpu/device/internal/cogent"
)

// BuiltWithHalf reports whether this build can use half precision and tensor cores on any device.
const BuiltWithHalf = false

// compilesInParallel reports whether the binding's Compile may run beside any other call.
const compilesInParallel = false

func allAdapters() ([]binding.Adapter, error) { return cogent.Adapters() }
