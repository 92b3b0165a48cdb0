// Package wgpu gives the two WebGPU bindings one set of names. The plain build has
// github.com/cogentcore/webgpu, and the tag wgpunext selects its fork,
// github.com/oliverbestmann/webgpu, whose newer wgpu has half precision and subgroups.
package wgpu

// Limits are the bounds that a plan must keep on one device, and what it may use there.
type Limits struct {
	BindingBytes   int // size of one buffer or binding
	Bindings       int // storage bindings in one kernel
	WorkgroupBytes int // workgroup memory in one kernel

	Half      bool // shaders may enable f16
	Subgroups bool // and use subgroup operations
}

// An Identity is what an adapter says of itself.
type Identity struct {
	Name, Backend string
	Type          AdapterType
	Vendor        uint32
}
