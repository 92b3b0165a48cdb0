package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device"
)

// Compile turns a graph into a plan that the arena owns. It loads the graph's
// constants, last of all. The error wraps [ErrTooLarge] if the plan does not fit.
func (a *Arena) Compile(ctx context.Context, g *Graph) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	nodes := prune(g)
	if err := checkUpdates(nodes, g.writes); err != nil {
		return nil, err
	}

	always := slices.DeleteFunc(slices.Clone(nodes), (*node).folds)
	once := slices.DeleteFunc(nodes, func(n *node) bool { return !n.folds() })
	kept, err := a.keep(slices.Concat(always, g.writes))
	if err != nil {
		return nil, err
	}
	plan, err := a.engine.newPlan(ctx, always, g.writes, kept)
	if err != nil {
		return nil, err
	}
	a.releases = append(a.releases, plan.release)
	return plan, a.engine.fold(ctx, once, kept)
}

// prune returns the nodes that some write or update depends on.
func prune(g *Graph) []*node {
	live := map[*value]bool{}
	use := func(n *node) {
		for _, o := range n.operands {
			live[o.value] = true
		}
	}
	for _, w := range g.writes {
		use(w)
	}
	var nodes []*node
	for _, n := range slices.Backward(g.nodes) {
		if n.dual != nil && live[n.dual.operands[len(n.dual.operands)-1].value] {
			n = n.dual
		}
		needed := func(o operand) bool { return o.stored && (live[o.value] || o.value.array != nil) }
		if live[n.out] || slices.ContainsFunc(n.operands, needed) {
			use(n)
			nodes = append(nodes, n)
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// checkUpdates refuses a graph whose result would depend on how it is ordered.
func checkUpdates(nodes, writes []*node) error {
	updated := map[*device.Buffer]bool{}
	for _, n := range nodes {
		for _, o := range n.operands {
			if o.stored && o.value.array != nil {
				updated[o.value.array.buffer] = true
			}
		}
	}
	written := map[*Array]bool{}
	for _, w := range writes {
		a := w.out.array
		if written[a] || updated[a.buffer] {
			return fmt.Errorf("the array %s%v is written twice", a.name, a.shape)
		}
		written[a] = true
	}
	for _, n := range nodes {
		for _, o := range n.operands {
			if a := o.value.array; a != nil && !o.stored && updated[a.buffer] {
				return errors.New("a graph cannot read the state that its optimiser step updates")
			}
		}
	}
	return nil
}
