package device

import (
	"fmt"

	"github.com/remeanflow/remeanflow/gpu/device/internal/wgpu"
)

// A Kernel is one launch of a WGSL entry point called main.
type Kernel struct {
	Name     string
	Source   string
	Grid     Grid
	Bindings []Binding // binding i of group 0
}

// Grid is the number of workgroups along each axis.
type Grid struct{ X, Y, Z int }

// A Binding is a storage buffer of a kernel. One kernel cannot bind the same
// buffer both read-only and writable, even in different regions.
type Binding struct {
	Region
	Writable bool
}

// A Dispatch is a kernel that is compiled, bound and ready to submit.
type Dispatch struct {
	device   *Device
	pipeline *pipeline
	group    *wgpu.BindGroup // nil once released
	grid     Grid
}

type pipeline struct {
	raw    *wgpu.ComputePipeline
	layout *wgpu.BindGroupLayout
}

func (p *pipeline) release() {
	p.raw.Release()
	p.layout.Release()
}

// Prepare compiles a kernel, unless the device has seen its source before, and
// binds its buffers.
func (d *Device) Prepare(k Kernel) (*Dispatch, error) {
	if g := k.Grid; min(g.X, g.Y, g.Z) < 1 || max(g.X, g.Y, g.Z) > MaxGridAxis {
		return nil, fmt.Errorf("%s: grid %v has an axis outside 1 to %d", k.Name, g, MaxGridAxis)
	}
	dispatch := &Dispatch{device: d, grid: k.Grid}
	err := d.locked(func() (err error) {
		entries := make([]wgpu.BindGroupEntry, len(k.Bindings))
		for i, b := range k.Bindings {
			if err := d.check(b.Region); err != nil {
				return err
			}
			entries[i] = wgpu.BindGroupEntry{
				Binding: uint32(i), Buffer: b.Buffer.raw, Offset: uint64(b.Offset), Size: uint64(b.Size),
			}
		}
		if dispatch.pipeline, err = d.pipeline(k); err != nil {
			return err
		}
		dispatch.group, err = wgpu.CreateBindGroup(d.device, &wgpu.BindGroupDescriptor{
			Layout: dispatch.pipeline.layout, Entries: entries,
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.Name, err)
	}
	return dispatch, nil
}

// pipeline states the layout itself: a derived one leaves out any binding that
// the compiler finds unused.
func (d *Device) pipeline(k Kernel) (*pipeline, error) {
	if p := d.pipelines[k.Source]; p != nil {
		return p, nil
	}
	module, err := wgpu.Compile(d.device, k.Source)
	if err != nil {
		return nil, err
	}
	defer module.Release()

	entries := make([]wgpu.BindGroupLayoutEntry, len(k.Bindings))
	for i, b := range k.Bindings {
		entries[i] = wgpu.BindGroupLayoutEntry{Binding: uint32(i), Visibility: wgpu.Compute}
		entries[i].Buffer.Type = wgpu.ReadOnly
		if b.Writable {
			entries[i].Buffer.Type = wgpu.Writable
		}
	}
	groupLayout, err := wgpu.CreateBindGroupLayout(d.device, &wgpu.BindGroupLayoutDescriptor{Entries: entries})
	if err != nil {
		return nil, err
	}
	layout, err := wgpu.CreatePipelineLayout(d.device, &wgpu.PipelineLayoutDescriptor{
		BindGroupLayouts: []*wgpu.BindGroupLayout{groupLayout},
	})
	if err != nil {
		groupLayout.Release()
		return nil, err
	}
	defer layout.Release()

	raw, err := wgpu.CreateComputePipeline(d.device, &wgpu.ComputePipelineDescriptor{
		Label: k.Name, Layout: layout,
		Compute: wgpu.ProgrammableStageDescriptor{Module: module, EntryPoint: "main"},
	})
	if err != nil {
		groupLayout.Release()
		return nil, err
	}
	d.pipelines[k.Source] = &pipeline{raw: raw, layout: groupLayout}
	return d.pipelines[k.Source], nil
}

// Release frees the dispatch. Work already submitted still runs.
func (p *Dispatch) Release() {
	p.device.mu.Lock()
	defer p.device.mu.Unlock()
	if p.group != nil {
		p.group.Release()
		p.group = nil
	}
}
