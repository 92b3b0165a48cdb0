package gpu

import (
	"slices"

	"github.com/remeanflow/remeanflow/shaders"
)

// A view is a strided look at a value. Reshaping, transposing and
// broadcasting only change the view; kernels read through it.
type view struct {
	value   *value
	shape   Shape
	strides []int // in elements; 0 along a broadcast axis
	offset  int
	window  window // only in the operand of Pad's step
}

// A window is the stretch of one axis that is backed by memory. The rest reads
// as zero. The zero window is the whole view.
type window struct{ axis, start, size int }

// dense is the row-major view of a whole value.
func dense(v *value, shape Shape) view {
	strides := make([]int, len(shape))
	for i := range shape {
		strides[i] = shape[i+1:].Len()
	}
	return view{value: v, shape: shape, strides: strides}
}

// A run is a stretch of neighbouring axes that one stride walks through.
type run struct{ size, stride int }

// runs merges axes wherever it can, and drops those of size 1.
func runs(shape Shape, strides []int) []run {
	var merged []run
	for i, size := range shape {
		switch last := len(merged) - 1; {
		case size == 1:
		case last >= 0 && merged[last].stride == size*strides[i]:
			merged[last] = run{merged[last].size * size, strides[i]}
		default:
			merged = append(merged, run{size, strides[i]})
		}
	}
	return merged
}

// whole reports whether the view is its value, element for element.
func (v view) whole() bool {
	r := runs(v.shape, v.strides)
	return v.window.size == 0 && v.shape.Len() == v.value.len && (len(r) == 0 || len(r) == 1 && r[0].stride == 1)
}

// reshaped gives the same elements another shape, if strides can express it.
func (v view) reshaped(shape Shape) (view, bool) {
	rest := runs(v.shape, v.strides)
	strides := make([]int, len(shape))
	for i, size := range shape {
		if size == 1 {
			continue
		}
		if rest[0].size%size != 0 {
			return view{}, false
		}
		rest[0].size /= size
		strides[i] = rest[0].size * rest[0].stride
		if rest[0].size == 1 {
			rest = rest[1:]
		}
	}
	return view{value: v.value, shape: shape, strides: strides, offset: v.offset}, true
}

func (v view) permuted(axes []int) view {
	out := view{value: v.value, offset: v.offset}
	for _, axis := range axes {
		out.shape = append(out.shape, v.shape[axis])
		out.strides = append(out.strides, v.strides[axis])
	}
	return out
}

func (v view) equal(w view) bool {
	return v.value == w.value && v.offset == w.offset && v.window == w.window &&
		slices.Equal(v.shape, w.shape) && slices.Equal(v.strides, w.strides)
}

// matrix describes the view to a shader, as rows × cols.
func (v view) matrix() shaders.Operand {
	o := shaders.Operand{Offset: uint32(v.offset), Cols: v.shape.cols()}
	last := max(len(v.shape)-1, 0)
	if o.Cols > 1 {
		o.Step = v.strides[last]
	}
	period := v.shape.rows()
	for i, r := range runs(v.shape[:last], v.strides) {
		period /= r.size
		if r.stride != 0 {
			o.Axes = append(o.Axes, shaders.Axis{Period: period, Size: r.size, Stride: r.stride, Outermost: i == 0})
		}
	}
	if w := v.window; w.size > 0 {
		o.Window = &shaders.Window{Start: w.start, Size: w.size}
		if w.axis < last {
			o.Window.Rows = &shaders.Axis{Period: v.shape[w.axis+1 : last].Len(), Size: v.shape[w.axis]}
		}
	}
	return o
}
