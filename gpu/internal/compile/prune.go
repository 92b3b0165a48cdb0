package compile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// prune returns the nodes that some write or update depends on.
func prune(g ir.Graph) []*ir.Node {
	live := map[*ir.Value]bool{}
	use := func(n *ir.Node) {
		for _, o := range n.Operands {
			live[o.Value] = true
		}
	}
	for _, w := range g.Writes {
		use(w)
	}
	var nodes []*ir.Node
	for _, n := range slices.Backward(g.Nodes) {
		if n.Dual != nil && live[n.Dual.Operands[len(n.Dual.Operands)-1].Value] {
			n = n.Dual
		}
		needed := func(o ir.Operand) bool { return o.Stored && (live[o.Value] || o.Value.Array != nil) }
		if live[n.Out] || slices.ContainsFunc(n.Operands, needed) {
			use(n)
			nodes = append(nodes, n)
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// checkUpdates refuses a graph whose result would depend on how it is ordered.
func checkUpdates(nodes, writes []*ir.Node) error {
	updated := map[*ir.Buffer]bool{}
	for _, n := range nodes {
		for _, o := range n.Operands {
			if o.Stored && o.Value.Array != nil {
				updated[o.Value.Array.Buffer] = true
			}
		}
	}
	written := map[*ir.Array]bool{}
	for _, w := range writes {
		a := w.Out.Array
		if written[a] || updated[a.Buffer] {
			return fmt.Errorf("the array %v is written twice", a)
		}
		written[a] = true
	}
	for _, n := range nodes {
		for _, o := range n.Operands {
			if a := o.Value.Array; a != nil && !o.Stored && updated[a.Buffer] {
				return errors.New("a graph cannot read the state that its optimiser step updates")
			}
		}
	}
	return nil
}
