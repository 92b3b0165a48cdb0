package gpu

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// A Shape lists a tensor's sizes, outermost first. Images are channels-last. Its method Len
// is the number of elements.
type Shape = ir.Shape

// A Tensor is an immutable value in a graph. It holds no data.
//
// Axes count from 0, and from the end if negative. Operations on two tensors
// broadcast as NumPy's do.
type Tensor struct {
	graph *Graph
	view  ir.View
	name  string // of the array that it reads, for messages

	tangent *Tensor // [K,…], for the first K rows; nil if there is none
	edges   []edge  // how it depends on other tensors
}

func (g *Graph) tensor(v ir.View) *Tensor { return &Tensor{graph: g, view: v} }

// Graph is the graph that x belongs to.
func (x *Tensor) Graph() *Graph { return x.graph }

// Shape is x's shape.
func (x *Tensor) Shape() Shape { return slices.Clone(x.view.Shape) }

// Dim is the size of one axis.
func (x *Tensor) Dim(axis int) int {
	if axis, ok := x.axis(axis); ok {
		return x.view.Shape[axis]
	}
	return 1
}

func (x *Tensor) String() string { return x.name + x.view.Shape.String() }

// axis resolves a negative axis, and fails the graph if there is no such axis.
func (x *Tensor) axis(axis int) (int, bool) {
	if axis < -len(x.view.Shape) || axis >= len(x.view.Shape) {
		x.graph.Fail(fmt.Errorf("%v has no axis %d", x, axis))
		return 0, false
	}
	return (axis + len(x.view.Shape)) % len(x.view.Shape), true
}

// as makes x a node's operand.
func (x *Tensor) as(name string) ir.Operand { return ir.Operand{Name: name, View: x.view} }

// rowsOf is x's value, cut to the rows that d has: all of them if d is a
// gradient, and the first K if it is a tangent.
func (x *Tensor) rowsOf(d *Tensor) *Tensor {
	v := x.view
	if len(v.Shape) > 0 {
		v.Shape = v.Shape.With(0, min(d.Dim(0), v.Shape[0]))
	}
	return x.graph.tensor(v)
}
