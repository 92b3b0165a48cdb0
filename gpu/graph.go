package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// A Graph records operations on tensors. It is for one goroutine at a time.
type Graph struct {
	target      Target
	plain       bool // see Engine.Plain
	half        bool // see Half
	tensorCores bool // and so half
	err         error

	work   ir.Graph
	reads  map[*Array]*Tensor
	halves map[*ir.Value]*ir.Value // what has been converted for a product

	tape   []*Tensor // tensors with derivative rules, oldest first
	inRule bool      // operations now see values only, and leave no rules
}

// NewGraph starts an empty graph for any device, with the least that WebGPU guarantees.
func NewGraph(s Schedule) *Graph {
	return Offline(Target{
		Schedule: s, BindingBytes: 128 << 20, Bindings: 8, WorkgroupBytes: 16 << 10, Invocations: 256, Multiprocessors: multiprocessors,
	}).NewGraph()
}

// Err returns the first error in building the graph.
func (g *Graph) Err() error { return g.err }

// Fail records a building error, unless there is one already. It returns a
// placeholder, so that the caller can carry on.
func (g *Graph) Fail(err error) *Tensor {
	if g.err == nil {
		g.err = err
	}
	return g.Scalar(0)
}

// FLOPs counts two for each multiply-add in the matrix products recorded so far.
func (g *Graph) FLOPs() (flops float64) {
	for _, n := range g.work.Nodes {
		flops += n.FLOPs
	}
	return flops
}

// Scalar is a finite constant with no axes. It is baked into the kernels, so
// use an [Array] for a number that changes from run to run.
func (g *Graph) Scalar(x float64) *Tensor {
	if !(math.Abs(x) <= math.MaxFloat32) {
		return g.Fail(fmt.Errorf("the constant %v is not a finite float32", x))
	}
	return g.tensor(ir.Dense(&ir.Value{Elem: f32, Len: 1, Literal: shaders.Float(x), Frozen: true}, nil))
}

// Constant is data that is the same in every run, such as a teacher's weight.
// Compiling calls load, and computes whatever depends only on constants once. The
// data stays on the device only if the rest of the graph reads it.
func (g *Graph) Constant(shape Shape, load func() ([]float32, error)) *Tensor {
	if err := shape.Check(); err != nil {
		return g.Fail(err)
	}
	return g.tensor(ir.Dense(&ir.Value{Elem: f32, Len: shape.Len(), Load: load, Frozen: true}, shape))
}

// Table is a constant vector.
func (g *Graph) Table(data []float32) *Tensor {
	data = slices.Clone(data)
	return g.Constant(Shape{len(data)}, func() ([]float32, error) { return data, nil })
}

// Read is the contents of an array when a run begins. Reading an array again
// gives the same tensor.
func (g *Graph) Read(a *Array) *Tensor {
	if a.err != nil {
		return g.Fail(a.err)
	}
	if g.reads[a] == nil {
		g.reads[a] = g.tensor(a.data.View())
		g.reads[a].name = a.data.Name
	}
	return g.reads[a]
}

// Write stores x in a float32 array on each run. The graph may also read it.
func (g *Graph) Write(a *Array, x *Tensor) {
	if err := a.holds(f32); err != nil {
		g.Fail(err)
		return
	}
	if !slices.Equal(a.data.Shape, x.view.Shape) {
		g.Fail(fmt.Errorf("write of %v to the array %v: the shapes differ", x, &a.data))
		return
	}
	if x.view.Value.Array != nil { // that array may be overwritten first
		x = x.copied()
	}
	source := x.view
	if n := x.view.Value.Node; n != nil && x.view.Value == n.Out && x.view.Whole() {
		source = ir.Dense(x.view.Value, Shape{n.Rows, n.Cols}) // so that it can join n's kernel
	}
	g.work.Writes = append(g.work.Writes, &ir.Node{
		Operands: []ir.Operand{{View: source}}, Expression: "%s",
		Rows: source.Shape.Rows(), Cols: source.Shape.Cols(), Out: a.data.View().Value,
	})
}

// Accumulate adds x to an array on each run.
func (g *Graph) Accumulate(a *Array, x *Tensor) { g.Write(a, g.Read(a).Add(x)) }

// emit appends a node, and returns its result. That is stored in f16 if any operand is.
func (g *Graph) emit(shape Shape, n *ir.Node) *Tensor {
	if err := shape.Check(); err != nil {
		return g.Fail(err)
	}
	varies := slices.ContainsFunc(n.Operands, func(o ir.Operand) bool { return !o.Value.Frozen })
	n.Rows, n.Cols = shape.Rows(), shape.Cols()
	n.Out = &ir.Value{Elem: f32, Len: shape.Len(), Node: n, Frozen: !varies}
	if slices.ContainsFunc(n.Operands, func(o ir.Operand) bool { return o.Value.Elem == f16 }) {
		n.Out.Elem = f16
	}
	g.work.Nodes = append(g.work.Nodes, n)
	return g.tensor(ir.Dense(n.Out, shape))
}

// kernel emits a node with a body of its own.
func (g *Graph) kernel(shape Shape, body shaders.Body, operands ...ir.Operand) *Tensor {
	return g.emit(shape, &ir.Node{Body: body, Operands: operands})
}

// emitDual gives the kernel that made y a dual form, which also reads dx and
// stores dy, and returns dy.
func (g *Graph) emitDual(y, dx *Tensor, body shaders.Body) *Tensor {
	n, shape := y.view.Value.Node, y.view.Shape.With(0, dx.view.Shape[0])
	if n == nil { // y is a failure's placeholder
		return y
	}
	dy := ir.Dense(&ir.Value{Elem: y.view.Value.Elem, Len: shape.Len(), Node: n}, shape)
	y.view.Value.Frozen = false // the tangent may vary even if the value does not
	dual := *n
	dual.Body = body
	dual.Operands = append(slices.Clone(n.Operands), dx.as("dx"), ir.Operand{Name: "dy", View: dy, Stored: true})
	n.Dual = &dual
	return g.tensor(dy)
}
