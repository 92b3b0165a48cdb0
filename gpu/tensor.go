package gpu

import (
	"fmt"
	"slices"
)

// A Tensor is an immutable value in a graph. It holds no data.
//
// Axes count from 0, and from the end if negative. Operations on two tensors
// broadcast as NumPy's do.
type Tensor struct {
	graph *Graph
	view
	name string // of the array that it reads, for messages

	tangent *Tensor // [K,…], for the first K rows; nil if there is none
	edges   []edge  // how it depends on other tensors
}

func (g *Graph) tensor(v view) *Tensor { return &Tensor{graph: g, view: v} }

// Graph is the graph that x belongs to.
func (x *Tensor) Graph() *Graph { return x.graph }

// Shape is x's shape.
func (x *Tensor) Shape() Shape { return slices.Clone(x.shape) }

// Dim is the size of one axis.
func (x *Tensor) Dim(axis int) int {
	if axis, ok := x.axis(axis); ok {
		return x.shape[axis]
	}
	return 1
}

func (x *Tensor) String() string { return x.name + x.shape.String() }

// axis resolves a negative axis, and fails the graph if there is no such axis.
func (x *Tensor) axis(axis int) (int, bool) {
	if axis < -len(x.shape) || axis >= len(x.shape) {
		x.graph.Fail(fmt.Errorf("%v has no axis %d", x, axis))
		return 0, false
	}
	return (axis + len(x.shape)) % len(x.shape), true
}

// as makes x a node's operand.
func (x *Tensor) as(name string) operand { return operand{name: name, view: x.view} }

// rowsOf is x's value, cut to the rows that d has: all of them if d is a
// gradient, and the first K if it is a tangent.
func (x *Tensor) rowsOf(d *Tensor) *Tensor {
	v := x.view
	if len(v.shape) > 0 {
		v.shape = v.shape.with(0, min(d.Dim(0), v.shape[0]))
	}
	return x.graph.tensor(v)
}
