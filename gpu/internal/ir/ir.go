// Package ir is what a graph records: nodes of work, the values that flow between them, and
// strided views of those. It knows neither tensors' derivative rules nor a device.
package ir

import (
	"errors"

	"github.com/remeanflow/remeanflow/shaders"
)

// ErrTooLarge means that work does not fit a binding or the device's memory.
var ErrTooLarge = errors.New("too large for this device")

// A Graph is the work of one run.
type Graph struct {
	Nodes  []*Node // in an order that runs
	Writes []*Node // to arrays; they see the graph's inputs as they were before the run
}

// A Value is the memory behind tensors: a node's result, or one of the sources.
type Value struct {
	Elem shaders.Elem
	Len  int

	Node    *Node
	Array   *Array
	Load    func() ([]float32, error) // a constant's data
	Literal string                    // every element is this WGSL number

	Frozen bool // it is the same in every run
}

// Bytes is the room that the value takes, in whole accesses of 16 bytes.
func (v *Value) Bytes() int { return (v.Len*v.Elem.Bytes() + 15) / 16 * 16 }

// A Node is one piece of work: a kernel's body, or an elementwise step that is
// fused into some kernel's epilogue.
type Node struct {
	Operands   []Operand
	Rows, Cols int    // of the result
	Out        *Value // the result; nil for a kernel that only stores operands

	Body       shaders.Body
	Variants   []shaders.Body // if there are several bodies that give the same bits
	Expression string         // a step's WGSL, with a %s for each operand
	FLOPs      float64        // in matrix products

	// Dual is the same kernel with the tangent as a further, last operand to
	// store. It takes this node's place if anything uses that tangent.
	Dual *Node
}

// Folds reports whether the node need only run once.
func (n *Node) Folds() bool { return n.Out != nil && n.Out.Frozen }

// An Operand is a view that a node's WGSL knows by name.
type Operand struct {
	Name string
	View
	Stored bool
	Raw    bool // see shaders.Operand
	Octets bool // see shaders.Buffer
}
