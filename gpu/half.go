package gpu

// tangentScale shrinks tangents in half precision. A network's are often hundreds of times
// its values, and this leaves room for a million.
const tangentScale = 1.0 / 16

// Widened is x in float32 storage, as is whatever is computed from it alone. A network
// ends with it, which keeps losses and solvers out of half precision.
func (x *Tensor) Widened() *Tensor {
	if x.value.dtype != f16 {
		return x
	}
	widen := func(x *Tensor) *Tensor {
		v := x.view
		v.value = x.graph.converted(v.value, f32)
		return x.graph.tensor(v)
	}
	return widen(x).derive("widen", edge{from: x, tangent: widen, gradient: unchanged})
}

// narrowed makes an operand one of a product in half precision. For a frozen weight the
// conversion is folded, so only its f16 form stays on the device.
func (g *Graph) narrowed(o operand) operand {
	if g.halves[o.value] == nil {
		g.halves[o.value] = g.converted(o.value, f16)
	}
	o.value, o.raw = g.halves[o.value], true
	return o
}

// converted is a value in another storage type. It joins the kernel that makes the value,
// which then need not store both.
func (g *Graph) converted(v *value, dtype elem) *value {
	if v.dtype == dtype {
		return v
	}
	shape := Shape{v.len}
	if n := v.node; n != nil && n.out == v {
		shape = Shape{n.rows, n.cols}
	}
	return g.tensor(dense(v, shape)).copied().storedAs(dtype).value
}

// storedAs sets the storage type of a result that nothing reads yet.
func (x *Tensor) storedAs(dtype elem) *Tensor {
	x.value.dtype = dtype
	return x
}
