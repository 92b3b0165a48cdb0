package gpu

import (
	"fmt"
	"strings"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// product is the expression of Mul, which sums look for.
const product = "%s * %s"

// step emits an elementwise WGSL expression over tensors of one shape.
func step(expression string, in ...*Tensor) *Tensor {
	n := &ir.Node{Expression: expression}
	for _, x := range in {
		n.Operands = append(n.Operands, x.as(""))
	}
	return in[0].graph.emit(in[0].view.Shape, n)
}

// copied is x's value in dense memory of its own.
func (x *Tensor) copied() *Tensor { return step("%s", x) }

// align broadcasts two tensors to one shape.
func align(x, y *Tensor) (*Tensor, *Tensor) {
	shape, other := x.view.Shape.Ranked(len(y.view.Shape)), y.view.Shape.Ranked(len(x.view.Shape))
	for i, size := range other {
		if size != shape[i] && min(size, shape[i]) != 1 {
			failed := x.graph.Fail(fmt.Errorf("%v and %v do not broadcast together", x, y))
			return failed, failed
		}
		shape[i] = max(shape[i], size)
	}
	return x.Broadcast(shape...), y.Broadcast(shape...)
}

// Add is x + y.
func (x *Tensor) Add(y *Tensor) *Tensor {
	x, y = align(x, y)
	return step("%s + %s", x, y).derive("add", symmetric(x, unchanged), symmetric(y, unchanged))
}

// Sub is x − y.
func (x *Tensor) Sub(y *Tensor) *Tensor {
	x, y = align(x, y)
	negated := func(d *Tensor) *Tensor { return d.Scale(-1) }
	return step("%s - %s", x, y).derive("sub", symmetric(x, unchanged), symmetric(y, negated))
}

// Mul is x·y.
func (x *Tensor) Mul(y *Tensor) *Tensor {
	x, y = align(x, y)
	return step(product, x, y).derive("mul",
		symmetric(x, func(d *Tensor) *Tensor { return d.Mul(y.rowsOf(d)) }),
		symmetric(y, func(d *Tensor) *Tensor { return d.Mul(x.rowsOf(d)) }))
}

// Div is x/y.
func (x *Tensor) Div(y *Tensor) *Tensor { return x.Mul(y.function("reciprocal")) }

// Scale is c·x.
func (x *Tensor) Scale(c float64) *Tensor { return x.Mul(x.graph.Scalar(c)) }

// Shift is x + c.
func (x *Tensor) Shift(c float64) *Tensor { return x.Add(x.graph.Scalar(c)) }

// Where is x where mask is not zero, and zero elsewhere, even if x is not finite.
func (x *Tensor) Where(mask *Tensor) *Tensor {
	x, mask = align(x, mask.Detach())
	return step("select(Quad(), %s, %s != Quad())", x, mask).derive("where",
		symmetric(x, func(d *Tensor) *Tensor { return d.Where(mask.rowsOf(d)) }))
}

// Above is 1 where x > c, and 0 elsewhere. It is a constant for derivatives.
func (x *Tensor) Above(c float64) *Tensor {
	return step("Quad(%s > %s)", x, x.graph.Scalar(c).Broadcast(x.view.Shape...))
}

// function applies a function of functions.wgsl. Its dual form is its derivative.
func (x *Tensor) function(name string, parameters ...float64) *Tensor {
	var rest strings.Builder
	for _, p := range parameters {
		rest.WriteString(", " + shaders.Float(p))
	}
	return step(name+"(constant(%s)"+rest.String()+").value", x).derive(name,
		symmetric(x, func(d *Tensor) *Tensor {
			return step(name+"(Dual(%s, %s)"+rest.String()+").tangent", x.rowsOf(d), d)
		}))
}

// Exp is eˣ.
func (x *Tensor) Exp() *Tensor { return x.function("exponential") }

// Log is ln x.
func (x *Tensor) Log() *Tensor { return x.function("logarithm") }

// Sqrt is √x, for x ≥ 0.
func (x *Tensor) Sqrt() *Tensor { return x.function("root") }

// Pow is xᵖ, for x > 0.
func (x *Tensor) Pow(p float64) *Tensor { return x.function("power", p) }

// Clamp limits x to [low, high], both finite.
func (x *Tensor) Clamp(low, high float64) *Tensor { return x.function("clamped", low, high) }

// Sin is sin x.
func (x *Tensor) Sin() *Tensor { return x.function("sine") }

// Cos is cos x.
func (x *Tensor) Cos() *Tensor { return x.function("cosine") }

// SiLU is x/(1 + e⁻ˣ).
func (x *Tensor) SiLU() *Tensor { return x.function("silu") }

// GELU is the tanh approximation of the Gaussian error linear unit.
func (x *Tensor) GELU() *Tensor { return x.function("gelu") }
