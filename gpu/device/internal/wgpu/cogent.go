//go:build !wgpunext

package wgpu

import "github.com/cogentcore/webgpu/wgpu"

// HasHalf reports whether this binding can use half precision on any device.
const HasHalf = false

// These are the same in both bindings.
type (
	Instance        = wgpu.Instance
	Adapter         = wgpu.Adapter
	AdapterType     = wgpu.AdapterType
	Device          = wgpu.Device
	Queue           = wgpu.Queue
	Buffer          = wgpu.Buffer
	BindGroup       = wgpu.BindGroup
	BindGroupLayout = wgpu.BindGroupLayout
	ComputePipeline = wgpu.ComputePipeline
	CommandEncoder  = wgpu.CommandEncoder

	BufferDescriptor            = wgpu.BufferDescriptor
	BindGroupDescriptor         = wgpu.BindGroupDescriptor
	BindGroupEntry              = wgpu.BindGroupEntry
	BindGroupLayoutDescriptor   = wgpu.BindGroupLayoutDescriptor
	BindGroupLayoutEntry        = wgpu.BindGroupLayoutEntry
	PipelineLayoutDescriptor    = wgpu.PipelineLayoutDescriptor
	ComputePipelineDescriptor   = wgpu.ComputePipelineDescriptor
	ProgrammableStageDescriptor = wgpu.ProgrammableStageDescriptor
)

// And so are these.
const (
	DiscreteGPU   = wgpu.AdapterTypeDiscreteGPU
	IntegratedGPU = wgpu.AdapterTypeIntegratedGPU
	CPU           = wgpu.AdapterTypeCPU

	ForKernels = wgpu.BufferUsageStorage | wgpu.BufferUsageCopySrc | wgpu.BufferUsageCopyDst
	ForReading = wgpu.BufferUsageMapRead | wgpu.BufferUsageCopyDst

	Compute  = wgpu.ShaderStageCompute
	ReadOnly = wgpu.BufferBindingTypeReadOnlyStorage
	Writable = wgpu.BufferBindingTypeStorage
)

// The calls that return an error.
var (
	CreateBuffer          = (*Device).CreateBuffer
	CreateBindGroup       = (*Device).CreateBindGroup
	CreateBindGroupLayout = (*Device).CreateBindGroupLayout
	CreatePipelineLayout  = (*Device).CreatePipelineLayout
	CreateComputePipeline = (*Device).CreateComputePipeline
	CreateCommandEncoder  = (*Device).CreateCommandEncoder
	WriteBuffer           = (*Queue).WriteBuffer
	CopyBufferToBuffer    = (*CommandEncoder).CopyBufferToBuffer
	Finish                = (*CommandEncoder).Finish
	End                   = (*wgpu.ComputePassEncoder).End
	Unmap                 = (*Buffer).Unmap
)

// Identify finds the name in DriverDescription, since Name holds the device id.
func Identify(a *Adapter) Identity {
	info := a.GetInfo()
	return Identity{info.DriverDescription, info.BackendType.String(), info.AdapterType, info.VendorId}
}

// Offered is the most that an adapter grants. GetLimits returns some uninitialised
// fields; these are sound.
func Offered(a *Adapter) Limits { return limits(a.GetLimits().Limits) }

// Granted is what a device was opened with.
func Granted(d *Device) Limits { return limits(d.GetLimits().Limits) }

func limits(l wgpu.Limits) Limits {
	return Limits{
		BindingBytes: int(min(l.MaxStorageBufferBindingSize, l.MaxBufferSize)),
		Bindings:     int(l.MaxStorageBuffersPerShaderStage), WorkgroupBytes: int(l.MaxComputeWorkgroupStorageSize),
	}
}

// Compile parses and checks WGSL.
func Compile(d *Device, source string) (*wgpu.ShaderModule, error) {
	return d.CreateShaderModule(&wgpu.ShaderModuleDescriptor{WGSLDescriptor: &wgpu.ShaderModuleWGSLDescriptor{Code: source}})
}
