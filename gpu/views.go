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

// Head is the first n rows of x, as a constant for derivatives.
func (x *Tensor) Head(n int) *Tensor {
	if len(x.shape) == 0 || n < 1 || n > x.shape[0] {
		return x.graph.Fail(fmt.Errorf("%v has no first %d rows", x, n))
	}
	v := x.view
	v.shape = v.shape.with(0, n)
	return x.graph.tensor(v)
}
