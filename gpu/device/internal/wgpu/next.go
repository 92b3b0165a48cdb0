//go:build wgpunext

package wgpu

import (
	"sync/atomic"

	"github.com/oliverbestmann/webgpu/wgpu"
)

// HasHalf reports whether this binding can use half precision on any device.
const HasHalf = true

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
	CreateBindGroup       = (*Device).TryCreateBindGroup
	CreateBindGroupLayout = (*Device).TryCreateBindGroupLayout
	CreatePipelineLayout  = (*Device).TryCreatePipelineLayout
	CreateComputePipeline = (*Device).TryCreateComputePipeline
	CreateCommandEncoder  = (*Device).TryCreateCommandEncoder
	WriteBuffer           = (*Queue).TryWriteBuffer
	CopyBufferToBuffer    = (*CommandEncoder).TryCopyBufferToBuffer
	Finish                = (*CommandEncoder).TryFinish
	End                   = (*wgpu.ComputePassEncoder).TryEnd
	Unmap                 = (*Buffer).TryUnmap
)

const subgroups = wgpu.NativeFeatureSubgroup

// CreateInstance leaves out OpenGL, which would be chosen silently when Vulkan is missing.
func CreateInstance() *Instance {
	const vulkan, metal, direct3D12 = 1 << 0, 1 << 2, 1 << 3
	wgpu.SetLogLevel(wgpu.LogLevelError)
	return wgpu.CreateInstance(&wgpu.InstanceDescriptor{Backends: vulkan | metal | direct3D12})
}

// Identify describes an adapter.
func Identify(a *Adapter) Identity {
	info := a.GetInfo()
	return Identity{info.Device, info.BackendType.String(), info.AdapterType, info.VendorId}
}

// Offered is the most that an adapter grants.
func Offered(a *Adapter) Limits { return limits(a.GetLimits(), a.HasFeature) }

// Granted is what a device was opened with.
func Granted(d *Device) Limits { return limits(d.GetLimits(), d.HasFeature) }

func limits(l wgpu.Limits, has func(wgpu.FeatureName) bool) Limits {
	return Limits{
		BindingBytes: int(min(l.MaxStorageBufferBindingSize, l.MaxBufferSize)),
		Bindings:     int(l.MaxStorageBuffersPerShaderStage), WorkgroupBytes: int(l.MaxComputeWorkgroupStorageSize),
		Half: has(wgpu.FeatureNameShaderF16), Subgroups: has(subgroups),
	}
}

// RequestDevice returns nil if the adapter refuses. It must never ask for cooperative
// matrices, which the binding lists and wgpu-native does not grant.
func RequestDevice(a *Adapter, l Limits) *Device {
	wanted := wgpu.DefaultLimits()
	wanted.MaxStorageBufferBindingSize, wanted.MaxBufferSize = uint64(l.BindingBytes), uint64(l.BindingBytes)
	wanted.MaxStorageBuffersPerShaderStage, wanted.MaxComputeWorkgroupStorageSize = uint32(l.Bindings), uint32(l.WorkgroupBytes)
	request := wgpu.DeviceDescriptor{RequiredLimits: &wanted}
	if l.Half {
		request.RequiredFeatures = append(request.RequiredFeatures, wgpu.FeatureNameShaderF16)
	}
	if l.Subgroups {
		request.RequiredFeatures = append(request.RequiredFeatures, subgroups)
	}
	d, _ := a.RequestDevice(&request) // the error gives no reason
	return d
}

// A Counter counts wgpu's callbacks.
type Counter struct{ succeeded, failed *atomic.Int64 }

// NewCounter starts at zero. Free it once no callback is outstanding.
func NewCounter() Counter { return Counter{new(atomic.Int64), new(atomic.Int64)} }

// Free is the collector's work here.
func (Counter) Free() {}

// Counts returns the callbacks so far.
func (c Counter) Counts() (succeeded, failed int64) { return c.succeeded.Load(), c.failed.Load() }

func (c Counter) count(success bool) {
	if success {
		c.succeeded.Add(1)
	} else {
		c.failed.Add(1)
	}
}

// CountMap maps the start of a buffer for reading, and counts when that is done.
func (c Counter) CountMap(buffer *Buffer, size int) {
	// If it returns an error, it calls back with one too.
	_ = buffer.TryMapAsync(wgpu.MapModeRead, 0, uint64(size), func(s wgpu.MapAsyncStatus) { c.count(s == wgpu.MapAsyncStatusSuccess) })
}

// CountWork counts when all that has been submitted so far is done.
func (c Counter) CountWork(queue *Queue) {
	queue.OnSubmittedWorkDone(func(s wgpu.QueueWorkDoneStatus) { c.count(s == wgpu.QueueWorkDoneStatusSuccess) })
}
