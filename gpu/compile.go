package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device"
)

// Compile turns a graph into a plan that the arena owns. Frozen arrays must
// hold their data by now. The error wraps [ErrTooLarge] if the plan does not fit.
func (a *Arena) Compile(ctx context.Context, g *Graph) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	nodes := prune(g)
	if err := checkUpdates(nodes, g.writes); err != nil {
		return nil, err
	}

	// Constants get arrays of their own: tables, and each folded result that
	// the rest of the graph reads.
	var once, always []*node
	kept := map[*value]*Array{}
	for _, n := range slices.Concat(nodes, g.writes) {
		folded := n.folds()
		if folded {
			once = append(once, n)
		} else if !slices.Contains(g.writes, n) {
			always = append(always, n)
		}
		for _, o := range n.operands {
			v := o.value
			if kept[v] != nil || v.table == nil && (folded || v.node == nil || !v.node.folds()) {
				continue
			}
			kept[v] = a.Floats(v.len)
			err := kept[v].err
			if v.table != nil {
				err = kept[v].Upload(v.table)
			}
			if err != nil {
				return nil, err
			}
		}
	}

	setup, err := a.engine.newPlan(once, nil, kept)
	if err != nil {
		return nil, err
	}
	defer setup.release()
	if err := setup.Run(ctx); err != nil {
		return nil, err
	}
	plan, err := a.engine.newPlan(always, g.writes, kept)
	if err != nil {
		return nil, err
	}
	a.releases = append(a.releases, plan.release)
	return plan, nil
}

// folds reports whether the node need only run once.
func (n *node) folds() bool { return n.out != nil && n.out.frozen }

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
			switch a := o.value.array; {
			case a == nil || o.stored:
			case updated[a.buffer]:
				return errors.New("a graph cannot read the state that its optimiser step updates")
			case written[a] && o.value.frozen:
				return fmt.Errorf("the frozen array %s%v is written", a.name, a.shape)
			}
		}
	}
	return nil
}
