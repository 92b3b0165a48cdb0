package pickle

import (
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// A Tensor is an array whose elements are still in the file.
type Tensor struct {
	Shape []int // empty for a scalar
	view  *view
}

// Floats reads the elements, row-major, into a new slice. The error does not
// name the file or the tensor.
func (t *Tensor) Floats() ([]float32, error) {
	v := t.view
	if max(v.count, v.span) > maxElements {
		return nil, fmt.Errorf("a tensor of shape %v covers more than %d elements", v.shape, maxElements)
	}
	source, err := v.storage.floats(v.offset, v.span)
	if err != nil || v.contiguous() {
		return source, err
	}
	out, index, position := make([]float32, v.count), make([]int, len(v.shape)), 0
	for i := range out {
		out[i] = source[position]
		for axis := len(index) - 1; axis >= 0; axis-- {
			position += v.strides[axis]
			if index[axis]++; index[axis] < v.shape[axis] {
				break
			}
			position, index[axis] = position-v.shape[axis]*v.strides[axis], 0
		}
	}
	return out, nil
}

// Float64s is like [Tensor.Floats] for a dense matrix of float64, in the order in which
// it is stored.
func (t *Tensor) Float64s() ([]float64, error) {
	v := t.view
	if v.storage.dtype != tensorfile.F64 || v.span != v.count || v.count > maxElements/2 {
		return nil, fmt.Errorf("a tensor of shape %v is not dense float64, or is too large", v.shape)
	}
	out := make([]float64, v.count)
	if n, err := v.storage.data.ReadAt(tensorfile.Bytes(out), int64(8*v.offset)); n < 8*len(out) {
		return nil, truncated(err)
	}
	return out, nil
}

// A view lays out count elements among the span that starts at offset in a storage.
type view struct {
	storage             *storage
	shape, strides      []int
	offset, count, span int
}

func rebuildTensor(s *storage, offset, shape, strides Value) (*view, error) {
	first, okOffset := offset.Int()
	sizes, okShape := axes(shape)
	steps, okStrides := axes(strides)
	if !okOffset || !okShape || !okStrides || first < 0 || len(sizes) != len(steps) {
		return nil, errLayout
	}
	return newView(s, first, sizes, steps)
}

var errLayout = fmt.Errorf("a tensor's layout is damaged: want up to %d axes, with sizes and strides from 0 to 2³¹−1", maxAxes)

func axes(tuple Value) ([]int, bool) {
	items := tuple.elements()
	if items == nil || len(items) > maxAxes {
		return nil, false
	}
	numbers := make([]int, len(items))
	for i, item := range items {
		n, ok := Value{item}.Int()
		if !ok || n < 0 || n > math.MaxInt32 {
			return nil, false
		}
		numbers[i] = n
	}
	return numbers, true
}

func newView(s *storage, offset int, shape, strides []int) (*view, error) {
	// Floats cannot overflow here, and are exact for any size that is accepted.
	count, span := 1.0, 1.0
	for axis, n := range shape {
		count, span = count*float64(n), span+float64(n-1)*float64(strides[axis])
	}
	switch {
	case count == 0:
		offset, span = 0, 0
	case float64(offset)+span > float64(s.count):
		return nil, fmt.Errorf("a tensor of shape %v reaches outside its storage of %d elements", shape, s.count)
	case count > float64(max(s.count, maxBroadcast)):
		return nil, fmt.Errorf("a tensor of shape %v is larger than its storage of %d elements", shape, s.count)
	}
	return &view{s, shape, strides, offset, int(count), int(span)}, nil
}

func (v *view) contiguous() bool {
	want := 1
	for axis, size := range slices.Backward(v.shape) {
		if size > 1 && v.strides[axis] != want {
			return false
		}
		want *= size
	}
	return true
}
