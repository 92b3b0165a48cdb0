//go:build wgpunext

package device

import (
	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
	"github.com/remeanflow/remeanflow/gpu/device/internal/native"
)

// BuiltWithHalf reports whether this build can use half precision and tensor cores on any device.
const BuiltWithHalf = true

func allAdapters() ([]binding.Adapter, error) { return native.Adapters() }
