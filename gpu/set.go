package gpu

import (
	"fmt"

	"github.com/remeanflow/remeanflow/gpu/device"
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
	s := &Set{arrays: map[string]*Array{}}
	var pending []*Array
	size := 0
	flush := func() error {
		pack := a.Floats(size / 4)
		for _, array := range pending {
			array.buffer = pack.buffer
		}
		s.packs, pending, size = append(s.packs, pack), nil, 0
		return pack.err
	}
	for _, spec := range specs {
		if err := spec.Shape.check(); err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Name, err)
		}
		bytes := roundUp(4*spec.Shape.Len(), device.Alignment)
		if size > 0 && size+bytes > a.engine.device.Limits().BindingBytes {
			if err := flush(); err != nil {
				return nil, err
			}
		}
		s.arrays[spec.Name] = &Array{name: spec.Name, dtype: f32, shape: spec.Shape, offset: size}
		pending = append(pending, s.arrays[spec.Name])
		size += bytes
	}
	if size == 0 {
		return s, nil
	}
	return s, flush()
}

// Array returns the array of that name. If there is none, every use of the
// result returns an error.
func (s *Set) Array(name string) *Array {
	if array := s.arrays[name]; array != nil {
		return array
	}
	return &Array{name: name, err: fmt.Errorf("there is no array named %s", name)}
}
