package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/shaders"
)

// A Graph records operations on tensors. It is for one goroutine at a time.
type Graph struct {
	schedule  Schedule
	plain     bool // see Engine.Plain
	half      bool // see Half
	subgroups bool
	binding   int // the most values in one tensor
	err       error

	nodes  []*node // the work, in an order that runs
	writes []*node // they see the graph's inputs as they were before the run
	reads  map[*Array]*Tensor
	halves map[*value]*value // what has been converted for a product

	tape   []*Tensor // tensors with derivative rules, oldest first
	inRule bool      // operations now see values only, and leave no rules
}

// A value is the memory behind tensors: a node's result, or one of the sources.
type value struct {
	dtype elem
	len   int

	node    *node
	array   *Array
	load    func() ([]float32, error) // a constant's data
	literal string                    // every element is this WGSL number

	frozen bool // it is the same in every run
}

// words is the room that the value takes, in whole quads.
func (v *value) words() int { return roundUp(v.len, 4) * v.dtype.Bytes() / 4 }

// A node is one piece of work: a kernel's body, or an elementwise step that is
// fused into some kernel's tail.
type node struct {
	operands   []operand
	rows, cols int    // of the result
	out        *value // the result; nil for a kernel that only stores operands

	body       shaders.Body
	variants   []shaders.Body // if there are several bodies that give the same bits
	expression string         // a step's WGSL, with a %s for each operand
	flops      float64        // in matrix products

	// dual is the same kernel with the tangent as a further, last operand to
	// store. It takes this node's place if anything uses that tangent.
	dual *node
}

// An operand is a view that a node's WGSL knows by name.
type operand struct {
	name string
	view
	stored bool
	raw    bool // see shaders.Operand
}

// NewGraph starts an empty graph. It needs no device until it is compiled.
func NewGraph(s Schedule) *Graph {
	const leastBinding = 32 << 20 // that WebGPU allows
	return &Graph{schedule: s, binding: leastBinding, reads: map[*Array]*Tensor{}, halves: map[*value]*value{}}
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
	for _, n := range g.nodes {
		flops += n.flops
	}
	return flops
}

// Scalar is a finite constant with no axes. It is baked into the kernels, so
// use an [Array] for a number that changes from run to run.
func (g *Graph) Scalar(x float64) *Tensor {
	if !(math.Abs(x) <= math.MaxFloat32) {
		return g.Fail(fmt.Errorf("the constant %v is not a finite float32", x))
	}
	return g.tensor(dense(&value{dtype: f32, len: 1, literal: shaders.Float(x), frozen: true}, nil))
}

// Constant is data that is the same in every run, such as a teacher's weight.
// Compiling calls load, and computes whatever depends only on constants once. The
// data stays on the device only if the rest of the graph reads it.
func (g *Graph) Constant(shape Shape, load func() ([]float32, error)) *Tensor {
	if err := shape.check(); err != nil {
		return g.Fail(err)
	}
	return g.tensor(dense(&value{dtype: f32, len: shape.Len(), load: load, frozen: true}, shape))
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
		g.reads[a] = g.tensor(a.view())
		g.reads[a].name = a.name
	}
	return g.reads[a]
}

func (a *Array) view() view {
	return dense(&value{dtype: a.dtype, len: a.shape.Len(), array: a}, a.shape)
}

// Write stores x in a float32 array on each run. The graph may also read it.
func (g *Graph) Write(a *Array, x *Tensor) {
	if err := a.holds(f32); err != nil {
		g.Fail(err)
		return
	}
	if !slices.Equal(a.shape, x.shape) {
		g.Fail(fmt.Errorf("write of %v to the array %s%v: the shapes differ", x, a.name, a.shape))
		return
	}
	if x.value.array != nil { // that array may be overwritten first
		x = x.copied()
	}
	source := x.view
	if n := x.value.node; n != nil && x.value == n.out && x.whole() {
		source = dense(x.value, Shape{n.rows, n.cols}) // so that it can join n's kernel
	}
	g.writes = append(g.writes, &node{
		operands: []operand{{view: source}}, expression: "%s",
		rows: source.shape.rows(), cols: source.shape.cols(), out: a.view().value,
	})
}

// Accumulate adds x to an array on each run.
func (g *Graph) Accumulate(a *Array, x *Tensor) { g.Write(a, g.Read(a).Add(x)) }

// emit appends a node, and returns its result. That is stored in f16 if any operand is.
func (g *Graph) emit(shape Shape, n *node) *Tensor {
	if err := shape.check(); err != nil {
		return g.Fail(err)
	}
	varies := slices.ContainsFunc(n.operands, func(o operand) bool { return !o.value.frozen })
	n.rows, n.cols = shape.rows(), shape.cols()
	n.out = &value{dtype: f32, len: shape.Len(), node: n, frozen: !varies}
	if slices.ContainsFunc(n.operands, func(o operand) bool { return o.value.dtype == f16 }) {
		n.out.dtype = f16
	}
	g.nodes = append(g.nodes, n)
	return g.tensor(dense(n.out, shape))
}

// kernel emits a node with a body of its own.
func (g *Graph) kernel(shape Shape, body shaders.Body, operands ...operand) *Tensor {
	return g.emit(shape, &node{body: body, operands: operands})
}

// emitDual gives the kernel that made y a dual form, which also reads dx and
// stores dy, and returns dy.
func (g *Graph) emitDual(y, dx *Tensor, body shaders.Body) *Tensor {
	n, shape := y.value.node, y.shape.with(0, dx.shape[0])
	if n == nil { // y is a failure's placeholder
		return y
	}
	dy := dense(&value{dtype: y.value.dtype, len: shape.Len(), node: n}, shape)
	y.value.frozen = false // the tangent may vary even if the value does not
	dual := *n
	dual.body = body
	dual.operands = append(slices.Clone(n.operands), dx.as("dx"), operand{name: "dy", view: dy, stored: true})
	n.dual = &dual
	return g.tensor(dy)
}
