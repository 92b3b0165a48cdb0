package ir

import (
	"slices"

	"github.com/remeanflow/remeanflow/shaders"
)

// A View is a strided look at a value. Reshaping, transposing and
// broadcasting only change the view; kernels read through it.
type View struct {
	Value   *Value
	Shape   Shape
	Strides []int // in elements; 0 along a broadcast axis
	Offset  int
	Window  Window // only in the operand of Pad's step
}

// A Window is the stretch of one axis that is backed by memory. The rest reads
// as zero. The zero window is the whole view.
type Window struct{ Axis, Start, Size int }

// Dense is the row-major view of a whole value.
func Dense(v *Value, shape Shape) View {
	strides := make([]int, len(shape))
	for i := range shape {
		strides[i] = shape[i+1:].Len()
	}
	return View{Value: v, Shape: shape, Strides: strides}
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

// Whole reports whether the view is its value, element for element.
func (v View) Whole() bool {
	r := runs(v.Shape, v.Strides)
	return v.Window.Size == 0 && v.Shape.Len() == v.Value.Len && (len(r) == 0 || len(r) == 1 && r[0].stride == 1)
}

// Reshaped gives the same elements another shape, if strides can express it.
func (v View) Reshaped(shape Shape) (View, bool) {
	rest := runs(v.Shape, v.Strides)
	strides := make([]int, len(shape))
	for i, size := range shape {
		if size == 1 {
			continue
		}
		if rest[0].size%size != 0 {
			return View{}, false
		}
		rest[0].size /= size
		strides[i] = rest[0].size * rest[0].stride
		if rest[0].size == 1 {
			rest = rest[1:]
		}
	}
	return View{Value: v.Value, Shape: shape, Strides: strides, Offset: v.Offset}, true
}

// Permuted has these of the view's axes, in their order.
func (v View) Permuted(axes []int) View {
	out := View{Value: v.Value, Offset: v.Offset}
	for _, axis := range axes {
		out.Shape = append(out.Shape, v.Shape[axis])
		out.Strides = append(out.Strides, v.Strides[axis])
	}
	return out
}

// Equal reports whether two views are of the same elements.
func (v View) Equal(w View) bool {
	return v.Value == w.Value && v.Offset == w.Offset && v.Window == w.Window &&
		slices.Equal(v.Shape, w.Shape) && slices.Equal(v.Strides, w.Strides)
}

// Matrix describes the view to a shader, as rows × cols.
func (v View) Matrix() shaders.Operand {
	o := shaders.Operand{Offset: uint32(v.Offset), Cols: v.Shape.Cols()}
	last := max(len(v.Shape)-1, 0)
	if o.Cols > 1 {
		o.Step = v.Strides[last]
	}
	period := v.Shape.Rows()
	for i, r := range runs(v.Shape[:last], v.Strides) {
		period /= r.size
		if r.stride != 0 {
			o.Axes = append(o.Axes, shaders.Axis{Period: period, Size: r.size, Stride: r.stride, Outermost: i == 0})
		}
	}
	if w := v.Window; w.Size > 0 {
		o.Window = &shaders.Window{Start: w.Start, Size: w.Size}
		if w.Axis < last {
			o.Window.Rows = &shaders.Axis{Period: v.Shape[w.Axis+1 : last].Len(), Size: v.Shape[w.Axis]}
		}
	}
	return o
}

// Bytes is the memory that the view touches, counting each element once.
func (v View) Bytes() int {
	elements := 1
	for axis, size := range v.Shape {
		if v.Window.Size > 0 && axis == v.Window.Axis {
			size = v.Window.Size
		}
		if v.Strides[axis] != 0 {
			elements *= size
		}
	}
	return elements * v.Value.Elem.Bytes()
}
