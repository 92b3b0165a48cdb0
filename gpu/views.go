package gpu

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// Reshape gives x's elements another shape. One size may be −1, for whatever is
// left. It copies only if x is a view that strides cannot reshape.
func (x *Tensor) Reshape(sizes ...int) *Tensor {
	shape := Shape(slices.Clone(sizes))
	if i := slices.Index(shape, -1); i >= 0 && shape.Len() < 0 {
		shape[i] = x.view.Shape.Len() / -shape.Len()
	}
	if shape.Check() != nil || shape.Len() != x.view.Shape.Len() {
		return x.graph.Fail(fmt.Errorf("reshape of %v to %v: the sizes do not match", x, Shape(sizes)))
	}
	v, ok := x.view.Reshaped(shape)
	if !ok {
		v = ir.Dense(x.copied().view.Value, shape)
	}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Reshape(x.view.Shape...) }}
	if len(shape) > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Reshape(shape.With(0, -1)...) }
	}
	return x.graph.tensor(v).derive("reshape", e)
}

// Permute reorders the axes: axis i of the result is axes[i] of x.
func (x *Tensor) Permute(axes ...int) *Tensor {
	inverse := make([]int, len(x.view.Shape))
	for i := range inverse {
		inverse[i] = slices.Index(axes, i)
	}
	if len(axes) != len(x.view.Shape) || slices.Contains(inverse, -1) {
		return x.graph.Fail(fmt.Errorf("permute of %v: %v is not an order of its axes", x, axes))
	}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Permute(inverse...) }}
	if len(axes) > 0 && axes[0] == 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Permute(axes...) }
	}
	y := x.graph.tensor(x.view.Permuted(axes)).derive("permute", e)
	y.name = x.name
	return y
}

// T transposes a matrix.
func (x *Tensor) T() *Tensor { return x.Permute(1, 0) }

// Broadcast repeats x along axes of size 1 and along new leading axes.
func (x *Tensor) Broadcast(sizes ...int) *Tensor {
	shape := Shape(slices.Clone(sizes))
	if slices.Equal(shape, x.view.Shape) {
		return x
	}
	if err := shape.Check(); err != nil {
		return x.graph.Fail(err)
	}
	from := x.view.Shape.Ranked(len(shape))
	v, _ := x.view.Reshaped(from)
	for i, size := range from {
		if len(from) > len(shape) || size != 1 && size != shape[i] {
			return x.graph.Fail(fmt.Errorf("%v does not broadcast to %v", x, shape))
		}
	}
	v.Shape = shape // axes of size 1 have stride 0 already

	e := edge{from: x, gradient: func(gy *Tensor) *Tensor {
		// Neighbouring repeated axes are summed together.
		for end := len(from); end > 0; end-- {
			start := end
			for start > 0 && from[start-1] == 1 {
				start--
			}
			gy, end = gy.sumAxes(start, end), start
		}
		return gy.Reshape(x.view.Shape...)
	}}
	if len(x.view.Shape) == len(shape) && x.view.Shape[0] == shape[0] {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Broadcast(shape.With(0, dx.Dim(0))...) }
	}
	return x.graph.tensor(v).derive("broadcast", e)
}

// Slice keeps n entries of one axis, from start.
func (x *Tensor) Slice(axis, start, n int) *Tensor {
	axis, ok := x.axis(axis)
	if !ok || start < 0 || n < 1 || start+n > x.view.Shape[axis] {
		return x.graph.Fail(fmt.Errorf("%v has no entries %d to %d on axis %d", x, start, start+n, axis))
	}
	v := x.view
	v.Shape, v.Offset = v.Shape.With(axis, n), v.Offset+start*v.Strides[axis]
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Pad(axis, start, x.view.Shape[axis]) }}
	if axis > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Slice(axis, start, n) }
	}
	return x.graph.tensor(v).derive("slice", e)
}

// Pad is the transpose of Slice: it widens one axis to size with zeros, and puts
// x at start. It is an elementwise step, so it fuses with what follows.
func (x *Tensor) Pad(axis, start, size int) *Tensor {
	axis, ok := x.axis(axis)
	if !ok || start < 0 || start+x.view.Shape[axis] > size {
		return x.graph.Fail(fmt.Errorf("%v does not fit at %d of %d on axis %d", x, start, size, axis))
	}
	if size == x.view.Shape[axis] {
		return x
	}
	v := x.view
	v.Shape, v.Offset = v.Shape.With(axis, size), v.Offset-start*v.Strides[axis]
	v.Window = ir.Window{Axis: axis, Start: start, Size: x.view.Shape[axis]}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Slice(axis, start, x.view.Shape[axis]) }}
	if axis > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Pad(axis, start, size) }
	}
	return x.graph.tensor(v).copied().derive("pad", e)
}

// Concat joins y to the end of x along one axis.
func (x *Tensor) Concat(axis int, y *Tensor) *Tensor {
	size := x.Dim(axis) + y.Dim(axis)
	x, y = x.Pad(axis, 0, size), y.Pad(axis, x.Dim(axis), size)
	if !slices.Equal(x.view.Shape, y.view.Shape) {
		return x.graph.Fail(fmt.Errorf("concat on axis %d: the other axes of %v and %v differ", axis, x, y))
	}
	return x.Add(y)
}
