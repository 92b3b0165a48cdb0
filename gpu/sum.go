package gpu

import (
	"math/bits"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// Sum adds up one axis, which stays with size 1.
func (x *Tensor) Sum(axis int) *Tensor {
	axis, ok := x.axis(axis)
	if !ok {
		return x
	}
	e := edge{from: x, gradient: func(gy *Tensor) *Tensor { return gy.Broadcast(x.view.Shape...) }}
	if axis > 0 {
		e.tangent = func(dx *Tensor) *Tensor { return dx.Sum(axis) }
	}
	return x.graph.valuesOnly(func() *Tensor { return x.sumAxes(axis, axis+1) }).derive("sum", e)
}

// Mean averages one axis, which stays with size 1.
func (x *Tensor) Mean(axis int) *Tensor { return x.Sum(axis).Scale(1 / float64(x.Dim(axis))) }

// sumAxes adds up the axes from start to before end, which stay with size 1. A
// long sum becomes a tree of short ones, for parallelism, for accuracy and for
// the loop budget. The tree depends only on the length.
func (x *Tensor) sumAxes(start, end int) *Tensor {
	g := x.graph
	outer, length, inner := x.view.Shape[:start].Len(), x.view.Shape[start:end].Len(), x.view.Shape[end:]
	if length == 1 || g.err != nil {
		return x
	}
	sum := shaders.Sum{Length: length}
	var partial *Tensor
	if inner.Len() == 1 {
		sum.Chunk = min(roundUp(length, 4), 8192)
		teams := g.teams(outer*ceilDiv(length, sum.Chunk), sum.Chunk)
		terms := x.terms(Shape{outer, length})
		sum.Product = len(terms) == 2
		partial = g.kernel(Shape{teams.Rows, 1}, shaders.SumRows{Teams: teams, Sum: sum}, terms...)
	} else {
		sum.Chunk = min(length, 256)
		quads := shaders.Quads{Rows: outer * ceilDiv(length, sum.Chunk), Cols: inner.Len()}
		terms := x.terms(Shape{outer, length, inner.Len()})
		sum.Product = len(terms) == 2
		partial = g.kernel(Shape{quads.Rows, quads.Cols}, shaders.SumColumns{Quads: quads, Sum: sum}, terms...)
	}
	shape := slices.Concat(x.view.Shape[:start], Shape{}.Ranked(end-start), inner)
	if partial = partial.storedAs(f32).Reshape(outer, -1, inner.Len()); g.err != nil {
		return partial
	}
	return partial.sumAxes(1, 2).Reshape(shape...)
}

// terms returns what a summing kernel reads, in the given shape. If x is a
// product, that is its two factors, and the product need never be stored.
func (x *Tensor) terms(shape Shape) []ir.Operand {
	if n := x.view.Value.Node; n != nil && n.Expression == product && x.view.Whole() {
		a, aFits := n.Operands[0].Reshaped(shape)
		b, bFits := n.Operands[1].Reshaped(shape)
		if aFits && bFits {
			return []ir.Operand{{Name: "x", View: a}, {Name: "y", View: b}}
		}
	}
	return []ir.Operand{x.Reshape(shape...).as("x")}
}

// teams launches a kernel that works along rows. On a GPU each invocation gets
// about four quads of a row. On a software driver it gets the whole row, unless
// the loop budget forbids.
func (g *Graph) teams(rows, cols int) shaders.Teams {
	share := 16
	if g.target.Schedule == Direct {
		share = 1 << 15
	}
	team := min(1<<bits.Len(uint((cols-1)/share)), 256)
	return shaders.Teams{Rows: rows, Team: team, Subgroups: g.target.Subgroups && !g.plain && team > 1}
}
