package gpu

import (
	"fmt"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// A Spec names one array of a [Set].
type Spec struct {
	Name  string
	Shape Shape
}

// A Set is named float32 arrays, packed into as few buffers as the device
// allows, so that an optimiser needs few dispatches and little memory is lost
// to rounding. Sets of the same specs are packed alike.
type Set struct {
	arrays map[string]*Array
	packs  []*Array // each a whole buffer; the gaps between arrays stay zero
}

// NewSet allocates a set of zeros.
func (a *Arena) NewSet(specs []Spec) (*Set, error) {
	sizes := make([]int, len(specs))
	for i, spec := range specs {
		if err := spec.Shape.Check(); err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Name, err)
		}
		sizes[i] = 4 * spec.Shape.Len()
	}
	regions, buffers := ir.Pack(sizes, a.engine.target.BindingBytes)
	s := &Set{arrays: map[string]*Array{}}
	for i, spec := range specs {
		s.arrays[spec.Name] = a.engine.floatsAt(regions[i], spec)
	}
	for _, b := range buffers {
		s.packs = append(s.packs, a.engine.floatsAt(b.Whole(), Spec{Shape: Shape{b.Bytes / 4}}))
	}
	return s, a.own(buffers...)
}

// floatsAt is an array in memory that something else owns.
func (e *Engine) floatsAt(r ir.Region, spec Spec) *Array {
	return &Array{data: ir.Array{Name: spec.Name, Elem: f32, Shape: spec.Shape, Buffer: r.Buffer, Offset: r.Offset}, engine: e}
}

// Array returns the array of that name. If there is none, every use of the
// result returns an error.
func (s *Set) Array(name string) *Array {
	if array := s.arrays[name]; array != nil {
		return array
	}
	return &Array{data: ir.Array{Name: name}, err: fmt.Errorf("there is no array named %s", name)}
}
