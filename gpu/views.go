package gpu

import (
	"fmt"
	"slices"
)

// Reshape gives x's elements another shape. One size may be −1, for whatever is
// left. It copies only if x is a view that strides cannot reshape.
func (x *Tensor) Reshape(sizes ...int) *Tensor {
	shape := Shape(slices.Clone(sizes))
	if i := slices.Index(shape, -1); i >= 0 && shape.Len() < 0 {
		shape[i] = x.shape.Len() / -shape.Len()
	}
	if shape.check() != nil || shape.Len() != x.shape.Len() {
		return x.graph.Fail(fmt.Errorf("reshape of %v to %v: the sizes do not match", x, Shape(sizes)))
	}
	v, ok := x.reshaped(shape)
	if !ok {
		v = dense(x.copied().value, shape)
	}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Reshape(x.shape...) }}
	if len(shape) > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Reshape(shape.with(0, -1)...) }
	}
	return x.graph.tensor(v).derive("reshape", e)
}

// Permute reorders the axes: axis i of the result is axes[i] of x.
func (x *Tensor) Permute(axes ...int) *Tensor {
	inverse := make([]int, len(x.shape))
	for i := range inverse {
		inverse[i] = slices.Index(axes, i)
	}
	if len(axes) != len(x.shape) || slices.Contains(inverse, -1) {
		return x.graph.Fail(fmt.Errorf("permute of %v: %v is not an order of its axes", x, axes))
	}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Permute(inverse...) }}
	if len(axes) > 0 && axes[0] == 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Permute(axes...) }
	}
	y := x.graph.tensor(x.permuted(axes)).derive("permute", e)
	y.name = x.name
	return y
}

// T transposes a matrix.
func (x *Tensor) T() *Tensor { return x.Permute(1, 0) }

// Broadcast repeats x along axes of size 1 and along new leading axes.
func (x *Tensor) Broadcast(sizes ...int) *Tensor {
	shape := Shape(slices.Clone(sizes))
	if slices.Equal(shape, x.shape) {
		return x
	}
	if err := shape.check(); err != nil {
		return x.graph.Fail(err)
	}
	from := x.shape.ranked(len(shape))
	v, _ := x.reshaped(from)
	for i, size := range from {
		if len(from) > len(shape) || size != 1 && size != shape[i] {
			return x.graph.Fail(fmt.Errorf("%v does not broadcast to %v", x, shape))
		}
	}
	v.shape = shape // axes of size 1 have stride 0 already

	e := edge{from: x, gradient: func(gy *Tensor) *Tensor {
		// Neighbouring repeated axes are summed together.
		for end := len(from); end > 0; end-- {
			start := end
			for start > 0 && from[start-1] == 1 {
				start--
			}
			gy, end = gy.sumAxes(start, end), start
		}
		return gy.Reshape(x.shape...)
	}}
	if len(x.shape) == len(shape) && x.shape[0] == shape[0] {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Broadcast(shape.with(0, dx.Dim(0))...) }
	}
	return x.graph.tensor(v).derive("broadcast", e)
}

// Slice keeps n entries of one axis, from start.
func (x *Tensor) Slice(axis, start, n int) *Tensor {
	axis, ok := x.axis(axis)
	if !ok || start < 0 || n < 1 || start+n > x.shape[axis] {
		return x.graph.Fail(fmt.Errorf("%v has no entries %d to %d on axis %d", x, start, start+n, axis))
	}
	v := x.view
	v.shape, v.offset = v.shape.with(axis, n), v.offset+start*v.strides[axis]
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Pad(axis, start, x.shape[axis]) }}
	if axis > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Slice(axis, start, n) }
	}
	return x.graph.tensor(v).derive("slice", e)
}

// Pad is the transpose of Slice: it widens one axis to size with zeros, and puts
// x at start. It is an elementwise step, so it fuses with what follows.
func (x *Tensor) Pad(axis, start, size int) *Tensor {
	axis, ok := x.axis(axis)
	if !ok || start < 0 || start+x.shape[axis] > size {
		return x.graph.Fail(fmt.Errorf("%v does not fit at %d of %d on axis %d", x, start, size, axis))
	}
	if size == x.shape[axis] {
		return x
	}
	v := x.view
	v.shape, v.offset = v.shape.with(axis, size), v.offset-start*v.strides[axis]
	v.window = window{axis: axis, start: start, size: x.shape[axis]}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Slice(axis, start, x.shape[axis]) }}
	if axis > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Pad(axis, start, size) }
	}
	return x.graph.tensor(v).copied().derive("pad", e)
}

// Concat joins y to the end of x along one axis.
func (x *Tensor) Concat(axis int, y *Tensor) *Tensor {
	size := x.Dim(axis) + y.Dim(axis)
	x, y = x.Pad(axis, 0, size), y.Pad(axis, x.Dim(axis), size)
	if !slices.Equal(x.shape, y.shape) {
		return x.graph.Fail(fmt.Errorf("concat on axis %d: the other axes of %v and %v differ", axis, x, y))
	}
	return x.Add(y)
}
