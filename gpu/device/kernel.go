package device

import (
	"fmt"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// A Kernel is one launch of a WGSL entry point called main.
type Kernel struct {
	Name     string
	Source   string
	Grid     Grid
	Bindings []Binding // binding i of group 0
	// Unchecked promises that every index is in bounds, so that none need be clamped.
	Unchecked bool
}

// A Shader is a kernel without its memory.
type Shader = binding.Shader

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
	device *Device
	raw    binding.Launch // nil once released
}

// Compile builds a shader's pipeline, unless the device has seen its source before. It
// allocates and submits nothing.
func (d *Device) Compile(s Shader) error {
	err := d.locked(func() error {
		_, err := d.pipeline(s)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	return nil
}

func (d *Device) pipeline(s Shader) (binding.Pipeline, error) {
	if d.pipelines[s.Source] == nil {
		p, err := d.raw.Compile(s)
		if err != nil {
			return nil, err
		}
		d.pipelines[s.Source] = p
	}
	return d.pipelines[s.Source], nil
}

// Prepare compiles a kernel, unless the device has seen its source before, and
// binds its buffers.
func (d *Device) Prepare(k Kernel) (*Dispatch, error) {
	if g := k.Grid; min(g.X, g.Y, g.Z) < 1 || max(g.X, g.Y, g.Z) > MaxGridAxis {
		return nil, fmt.Errorf("%s: grid %v has an axis outside 1 to %d", k.Name, g, MaxGridAxis)
	}
	dispatch := &Dispatch{device: d}
	err := d.locked(func() error {
		shader := Shader{Name: k.Name, Source: k.Source, Unchecked: k.Unchecked}
		var ranges []binding.Range
		for _, b := range k.Bindings {
			if err := d.check(b.Region); err != nil {
				return err
			}
			shader.Writable, ranges = append(shader.Writable, b.Writable), append(ranges, b.raw())
		}
		pipeline, err := d.pipeline(shader)
		if err == nil {
			dispatch.raw, err = d.raw.Bind(pipeline, ranges, binding.Grid(k.Grid))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.Name, err)
	}
	return dispatch, nil
}

// Release frees the dispatch. Work already submitted still runs.
func (p *Dispatch) Release() {
	p.device.mu.Lock()
	defer p.device.mu.Unlock()
	if p.raw != nil {
		p.raw.Release()
		p.raw = nil
	}
}
