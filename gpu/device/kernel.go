package device

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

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

// Compile builds the pipelines of some shaders ahead of their use, on all cores if the binding
// allows. It allocates and submits nothing.
func (d *Device) Compile(ctx context.Context, shaders ...Shader) error {
	d.compiling.RLock()
	defer d.compiling.RUnlock()
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	seen := map[string]bool{}
	for _, s := range shaders {
		if seen[s.Source] || running.Err() != nil {
			continue
		}
		seen[s.Source] = true
		group.Go(func() error {
			err := d.locked(func() error {
				_, err := d.pipeline(s, compilesInParallel)
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// pipeline compiles a source once. It can let others use the device meanwhile.
func (d *Device) pipeline(s Shader, unlock bool) (binding.Pipeline, error) {
	if p := d.pipelines[s.Source]; p != nil {
		return p, nil
	}
	if unlock {
		d.mu.Unlock()
	}
	p, err := d.raw.Compile(s)
	if unlock {
		d.mu.Lock()
	}
	switch {
	case err != nil:
		return nil, err
	case d.pipelines[s.Source] != nil: // another caller was quicker
		p.Release()
	default:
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
		pipeline, err := d.pipeline(shader, false)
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
