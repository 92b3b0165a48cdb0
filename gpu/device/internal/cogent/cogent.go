//go:build !wgpunext

// Package cogent binds github.com/cogentcore/webgpu, which links wgpu 0.19 and needs no Rust.
// That has no f16, no subgroups and no cooperative matrices, and it always clamps indexes. A
// lost device aborts the process from inside it.
package cogent

import (
	"errors"
	"strings"

	"github.com/cogentcore/webgpu/wgpu"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// Adapters lists those of Vulkan, Metal and Direct3D 12.
func Adapters() (all []binding.Adapter, _ error) {
	instance := createInstance()
	defer instance.Release() // its adapters keep what they need of it
	for _, a := range instance.EnumerateAdapters(nil) {
		all = append(all, adapter{a})
	}
	return all, nil
}

type adapter struct{ *wgpu.Adapter }

// Identity finds the name in DriverDescription, since Name holds the device id.
func (a adapter) Identity() binding.Identity {
	info, kind := a.GetInfo(), binding.Virtual
	switch info.AdapterType {
	case wgpu.AdapterTypeDiscreteGPU:
		kind = binding.Discrete
	case wgpu.AdapterTypeIntegratedGPU:
		kind = binding.Integrated
	case wgpu.AdapterTypeCPU:
		kind = binding.Software
	}
	return binding.Identity{Name: info.DriverDescription, Backend: info.BackendType.String(), Kind: kind, Vendor: info.VendorId}
}

func (a adapter) Limits() binding.Limits { return limits(a.GetLimits().Limits) }

// limits takes only fields that are sound; GetLimits leaves others uninitialised. No kernel
// of this build needs more invocations than every device offers.
func limits(l wgpu.Limits) binding.Limits {
	return binding.Limits{
		BindingBytes: int(min(l.MaxStorageBufferBindingSize, l.MaxBufferSize)),
		Bindings:     int(l.MaxStorageBuffersPerShaderStage), WorkgroupBytes: int(l.MaxComputeWorkgroupStorageSize), Invocations: 256,
	}
}

func (a adapter) Open(l binding.Limits) (binding.Device, error) {
	raw := requestDevice(a.Adapter, l)
	if raw == nil {
		return nil, errors.New("the driver refused")
	}
	return &device{raw: raw, queue: raw.GetQueue(), completed: newCounter()}, nil
}

type device struct {
	raw       *wgpu.Device
	queue     *wgpu.Queue
	completed counter
}

func (d *device) Limits() binding.Limits { return limits(d.raw.GetLimits().Limits) }

func (d *device) Release() {
	d.queue.Release()
	d.raw.Release()
	d.completed.free()
}

// translated recognises a lack of memory, which wgpu tells only in words.
func translated(err error) error {
	if err != nil && strings.Contains(err.Error(), "Not enough memory") {
		return binding.ErrOutOfMemory
	}
	return err
}

func (d *device) NewBuffer(size int) (binding.Buffer, error) {
	const usage = wgpu.BufferUsageStorage | wgpu.BufferUsageCopySrc | wgpu.BufferUsageCopyDst
	b, err := d.raw.CreateBuffer(&wgpu.BufferDescriptor{Size: uint64(size), Usage: usage})
	return b, translated(err)
}

func (d *device) Write(b binding.Buffer, offset int, data []byte) error {
	return translated(d.queue.WriteBuffer(b.(*wgpu.Buffer), uint64(offset), data))
}

type pipeline struct {
	raw    *wgpu.ComputePipeline
	layout *wgpu.BindGroupLayout
}

func (p pipeline) Release() {
	p.raw.Release()
	p.layout.Release()
}

func (d *device) Compile(s binding.Shader) (_ binding.Pipeline, err error) {
	module, err := d.raw.CreateShaderModule(&wgpu.ShaderModuleDescriptor{WGSLDescriptor: &wgpu.ShaderModuleWGSLDescriptor{Code: s.Source}})
	if err != nil {
		return nil, err
	}
	defer module.Release()

	entries := make([]wgpu.BindGroupLayoutEntry, len(s.Writable))
	for i, writable := range s.Writable {
		entries[i] = wgpu.BindGroupLayoutEntry{Binding: uint32(i), Visibility: wgpu.ShaderStageCompute}
		entries[i].Buffer.Type = wgpu.BufferBindingTypeReadOnlyStorage
		if writable {
			entries[i].Buffer.Type = wgpu.BufferBindingTypeStorage
		}
	}
	group, err := d.raw.CreateBindGroupLayout(&wgpu.BindGroupLayoutDescriptor{Entries: entries})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			group.Release()
		}
	}()
	layout, err := d.raw.CreatePipelineLayout(&wgpu.PipelineLayoutDescriptor{BindGroupLayouts: []*wgpu.BindGroupLayout{group}})
	if err != nil {
		return nil, err
	}
	defer layout.Release()

	raw, err := d.raw.CreateComputePipeline(&wgpu.ComputePipelineDescriptor{
		Label: s.Name, Layout: layout, Compute: wgpu.ProgrammableStageDescriptor{Module: module, EntryPoint: "main"},
	})
	return pipeline{raw, group}, translated(err)
}

type launch struct {
	*wgpu.BindGroup
	pipeline *wgpu.ComputePipeline
	grid     binding.Grid
}

func (d *device) Bind(p binding.Pipeline, ranges []binding.Range, grid binding.Grid) (binding.Launch, error) {
	entries := make([]wgpu.BindGroupEntry, len(ranges))
	for i, r := range ranges {
		entries[i] = wgpu.BindGroupEntry{Binding: uint32(i), Buffer: r.Buffer.(*wgpu.Buffer), Offset: uint64(r.Offset), Size: uint64(r.Size)}
	}
	group, err := d.raw.CreateBindGroup(&wgpu.BindGroupDescriptor{Layout: p.(pipeline).layout, Entries: entries})
	return launch{group, p.(pipeline).raw, grid}, translated(err)
}

func (d *device) Submit(launches []binding.Launch) error {
	return d.submit(func(e *wgpu.CommandEncoder) error {
		pass := e.BeginComputePass(nil)
		defer pass.Release() // must come before the encoder is finished
		for _, l := range launches {
			l := l.(launch)
			pass.SetPipeline(l.pipeline)
			pass.SetBindGroup(0, l.BindGroup, nil)
			pass.DispatchWorkgroups(uint32(l.grid.X), uint32(l.grid.Y), uint32(l.grid.Z))
		}
		return pass.End()
	})
}

// Time is not offered, since this binding cannot ask for the length of a tick.
func (*device) Time([]binding.Launch) (binding.Reading, float64, error) {
	return nil, 0, errors.ErrUnsupported
}

// submit queues what record encodes.
func (d *device) submit(record func(*wgpu.CommandEncoder) error) error {
	encoder, err := d.raw.CreateCommandEncoder(nil)
	if err != nil {
		return err
	}
	defer encoder.Release()
	if err := record(encoder); err != nil {
		return translated(err)
	}
	commands, err := encoder.Finish(nil)
	if err != nil {
		return translated(err)
	}
	defer commands.Release()
	d.queue.Submit(commands)
	d.completed.countWork(d.queue)
	return nil
}

// Poll must not wait: wgpu's wait gives up after five seconds, takes the work for finished,
// and frees memory that is still in use.
func (d *device) Poll() (int64, error) {
	d.raw.Poll(false, nil)
	succeeded, failed := d.completed.counts()
	return succeeded + failed, nil
}

type reading struct {
	staging *wgpu.Buffer
	mapped  counter
}

func (d *device) Read(r binding.Range) (binding.Reading, error) {
	staging, err := d.raw.CreateBuffer(&wgpu.BufferDescriptor{Size: uint64(r.Size), Usage: wgpu.BufferUsageMapRead | wgpu.BufferUsageCopyDst})
	if err != nil {
		return nil, translated(err)
	}
	err = d.submit(func(e *wgpu.CommandEncoder) error {
		return e.CopyBufferToBuffer(r.Buffer.(*wgpu.Buffer), uint64(r.Offset), staging, 0, uint64(r.Size))
	})
	if err != nil {
		staging.Release()
		return nil, err
	}
	mapped := newCounter()
	mapped.countMap(staging, r.Size)
	return reading{staging, mapped}, nil
}

func (r reading) Take(dst []byte) (bool, error) {
	succeeded, failed := r.mapped.counts()
	if failed > 0 { // GetMappedRange would abort
		return false, errors.New("the device failed to map a buffer for reading")
	}
	if succeeded == 0 {
		return false, nil
	}
	copy(dst, r.staging.GetMappedRange(0, uint(len(dst))))
	return true, r.staging.Unmap()
}

func (r reading) Release() {
	r.staging.Release()
	r.mapped.free()
}
