package gpu

import (
	"fmt"
	"maps"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// An edge is the derivative of a result y with respect to one input x: a linear
// map and its transpose. Both see values only, and emit ordinary operations, so
// pruning, fusion and memory planning apply to derivatives too.
type edge struct {
	from *Tensor
	// tangent maps dx to its share of dy. It is nil where the operation mixes
	// rows, since a tangent covers only the first K.
	tangent func(dx *Tensor) *Tensor
	// gradient maps ∂loss/∂y to its share of ∂loss/∂x.
	gradient func(gy *Tensor) *Tensor
}

// symmetric is an edge whose Jacobian is its own transpose, as every
// elementwise operation's is.
func symmetric(from *Tensor, jacobian func(d *Tensor) *Tensor) edge {
	return edge{from: from, tangent: jacobian, gradient: jacobian}
}

// derive returns x's value with these derivative rules, and with its tangent if
// any input has one. Every differentiable operation ends with it.
func (x *Tensor) derive(operation string, edges ...edge) *Tensor {
	g := x.graph
	y := g.tensor(x.view)
	if g.inRule || g.err != nil {
		return y
	}
	y.edges = edges
	g.tape = append(g.tape, y)
	y.tangent = g.valuesOnly(func() (dy *Tensor) {
		for _, e := range edges {
			switch {
			case e.from.graph != g:
				return g.Fail(fmt.Errorf("%s: %v belongs to another graph", operation, e.from))
			case e.from.tangent == nil:
			case e.tangent == nil:
				return g.Fail(fmt.Errorf("%s of %v mixes rows, so it cannot carry a tangent", operation, e.from))
			case dy != nil && dy.Dim(0) != e.from.tangent.Dim(0):
				return g.Fail(fmt.Errorf("%s: tangents of %d and %d rows meet", operation, dy.Dim(0), e.from.tangent.Dim(0)))
			default:
				dy = dy.plus(e.tangent(e.from.tangent))
			}
		}
		return dy
	})
	return y
}

// valuesOnly runs build with derivative rules turned off.
func (g *Graph) valuesOnly(build func() *Tensor) *Tensor {
	defer func(before bool) { g.inRule = before }(g.inRule)
	g.inRule = true
	return build()
}

// plus is Add, where nil stands for zero.
func (x *Tensor) plus(y *Tensor) *Tensor {
	if x == nil {
		return y
	}
	return x.Add(y)
}

func unchanged(d *Tensor) *Tensor { return d }

// WithTangent returns x [B,…] carrying the tangent dx [K,…] for its first K
// rows. Everything computed from the result carries its own derivative along
// dx: a Jacobian-vector product, in the same forward pass.
func (x *Tensor) WithTangent(dx *Tensor) *Tensor {
	if len(x.view.Shape) == 0 || len(dx.view.Shape) == 0 || dx.view.Shape[0] > x.view.Shape[0] || !slices.Equal(dx.view.Shape[1:], x.view.Shape[1:]) {
		return x.graph.Fail(fmt.Errorf("%v is not a tangent for the first rows of %v", dx, x))
	}
	y := x.derive("tangent", symmetric(x, unchanged))
	if y.tangent = dx.Detach(); x.graph.half {
		y.tangent = y.tangent.Scale(tangentScale).Detach()
	}
	return y
}

// Tangent returns the tangent [K,…] that x carries, as a constant for
// gradients. It fails the graph if x has none.
func (x *Tensor) Tangent() *Tensor {
	if x.tangent == nil {
		return x.graph.Fail(fmt.Errorf("%v carries no tangent", x))
	}
	if x.graph.half {
		return x.tangent.Widened().Scale(1 / tangentScale).Detach()
	}
	return x.tangent
}

// Detach returns x's value as a constant: no tangent, and no gradient.
func (x *Tensor) Detach() *Tensor { return x.graph.tensor(x.view) }

// Gradients returns the gradient of the sum of loss's elements with respect to
// each of wrt. It is nil for a tensor that loss does not depend on.
func (g *Graph) Gradients(loss *Tensor, wrt ...*Tensor) []*Tensor {
	// Converting a weight again costs less than keeping it since the forward pass.
	maps.DeleteFunc(g.halves, func(v, _ *ir.Value) bool { return v.Array != nil })

	wanted := map[*Tensor]bool{}
	for _, x := range wrt {
		wanted[x] = true
	}
	for _, y := range g.tape {
		wanted[y] = wanted[y] || slices.ContainsFunc(y.edges, func(e edge) bool { return wanted[e.from] })
	}

	sums := map[*Tensor]*Tensor{loss: g.Scalar(1).Broadcast(loss.view.Shape...).Detach()}
	for _, y := range slices.Backward(g.tape) {
		for _, e := range y.edges {
			if sums[y] == nil || !wanted[e.from] {
				continue
			}
			sums[e.from] = g.valuesOnly(func() *Tensor {
				gx := e.gradient(sums[y])
				if !slices.Equal(gx.view.Shape, e.from.view.Shape) {
					return g.Fail(fmt.Errorf("the gradient of %v came out as %v", e.from, gx))
				}
				return sums[e.from].plus(gx)
			})
		}
	}
	gradients := make([]*Tensor, len(wrt))
	for i, x := range wrt {
		gradients[i] = sums[x]
	}
	return gradients
}
