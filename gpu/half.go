package gpu

import "github.com/remeanflow/remeanflow/gpu/internal/ir"

// tangentScale shrinks tangents in half precision. A network's are often hundreds of times
// its values, and this leaves room for a million.
const tangentScale = 1.0 / 16

// Widened is x in float32 storage, as is whatever is computed from it alone. A network
// ends with it, which keeps losses and solvers out of half precision.
func (x *Tensor) Widened() *Tensor {
	if x.view.Value.Elem != f16 {
		return x
	}
	widen := func(x *Tensor) *Tensor {
		v := x.view
		v.Value = x.graph.converted(v.Value, f32)
		return x.graph.tensor(v)
	}
	return widen(x).derive("widen", edge{from: x, tangent: widen, gradient: unchanged})
}

// narrowed makes an operand one of a product in half precision. For a frozen weight the
// conversion is folded, so only its f16 form stays on the device.
func (g *Graph) narrowed(o ir.Operand) ir.Operand {
	if g.halves[o.Value] == nil {
		g.halves[o.Value] = g.converted(o.Value, f16)
	}
	o.Value, o.Raw = g.halves[o.Value], true
	return o
}

// inOctets makes an operand one of a cooperative product, which loads eight aligned columns
// at a time. Any other layout is copied into that one first, with zeros to fill the last octet.
func (g *Graph) inOctets(o ir.Operand) ir.Operand {
	if o.Matrix().Aligned(8) {
		o = g.narrowed(o)
	} else {
		x, cols := g.tensor(o.View), o.Shape.Cols()
		if cols%8 == 0 {
			x = x.copied()
		}
		o.View = x.Pad(-1, 0, roundUp(cols, 8)).storedAs(f16).view
	}
	o.Octets = true
	return o
}

// converted is a value in another storage type. It joins the kernel that makes the value,
// which then need not store both.
func (g *Graph) converted(v *ir.Value, dtype elem) *ir.Value {
	if v.Elem == dtype {
		return v
	}
	shape := Shape{v.Len}
	if n := v.Node; n != nil && n.Out == v {
		shape = Shape{n.Rows, n.Cols}
	}
	return g.tensor(ir.Dense(v, shape)).copied().storedAs(dtype).view.Value
}

// storedAs sets the storage type of a result that nothing reads yet.
func (x *Tensor) storedAs(dtype elem) *Tensor {
	x.view.Value.Elem = dtype
	return x
}
