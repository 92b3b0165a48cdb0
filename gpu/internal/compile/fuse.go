package compile

import (
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// A group is the nodes of one kernel: at most one with a body, and the
// elementwise steps of its tail. They all have the same rows and columns.
type group struct {
	head       *ir.Node
	steps      []*ir.Node
	rows, cols int
	position   int // in the order of running
}

func (g *group) nodes() []*ir.Node {
	if g.head == nil {
		return g.steps
	}
	return append([]*ir.Node{g.head}, g.steps...)
}

// A fusion is a division of nodes into groups.
type fusion struct {
	groups   []*group
	maker    map[*ir.Value]*group
	home     map[*ir.Node]*group
	readers  map[*ir.Value][]*ir.Node
	kept     homes
	bindings int // the most that one kernel may have
}

// fuse divides nodes into kernels. A step joins the kernel that makes the last
// of its inputs if it can, which cannot form a cycle. A group that found no body
// to follow then moves into its first reader, or else into a kernel just before it.
// Writes come last, each in the first kernel that is safe.
func fuse(nodes, writes []*ir.Node, kept homes, bindings int) *fusion {
	f := &fusion{
		maker: map[*ir.Value]*group{}, home: map[*ir.Node]*group{}, readers: map[*ir.Value][]*ir.Node{},
		kept: kept, bindings: bindings,
	}
	arrayReaders := map[*ir.Array][]*ir.Node{}
	for _, n := range slices.Concat(nodes, writes) {
		for _, o := range n.Operands {
			if !o.Stored {
				f.readers[o.Value] = append(f.readers[o.Value], n)
				arrayReaders[o.Value.Array] = append(arrayReaders[o.Value.Array], n)
			}
		}
	}
	for _, n := range nodes {
		f.place(n, nil)
	}
	for _, g := range f.groups {
		f.sink(g)
	}
	for _, g := range f.groups {
		f.rise(g)
	}
	for _, w := range writes {
		f.place(w, arrayReaders[w.Out.Array])
	}
	f.groups = slices.DeleteFunc(f.groups, func(g *group) bool { return len(g.nodes()) == 0 })
	return f
}

// place puts n after its inputs, and no earlier than the nodes in after.
func (f *fusion) place(n *ir.Node, after []*ir.Node) {
	var last *group
	follow := func(g *group) {
		if g != nil && (last == nil || g.position > last.position) {
			last = g
		}
	}
	for _, o := range n.Operands {
		follow(f.maker[o.Value])
	}
	for _, reader := range after {
		follow(f.home[reader])
	}
	if n.Body == nil && last != nil && f.admit(last, append(slices.Clip(last.steps), n)) {
		return
	}
	g := &group{rows: n.Rows, cols: n.Cols, position: len(f.groups)}
	if n.Body != nil {
		g.head = n
	} else {
		g.steps = []*ir.Node{n}
	}
	f.groups = append(f.groups, g)
	f.record(g)
}

// sink moves a group with no body into the first kernel that reads from it.
func (f *fusion) sink(g *group) {
	if g.head != nil {
		return
	}
	var first *group
	for _, n := range g.steps {
		for _, reader := range f.readers[n.Out] {
			if h := f.home[reader]; h != nil && h != g && (first == nil || h.position < first.position) {
				first = h
			}
		}
	}
	if first != nil && f.admit(first, slices.Concat(g.steps, first.steps)) {
		g.steps = nil
	}
}

// rise moves a group with no body into an earlier kernel of its size. It looks
// back only a little, since running early holds memory for longer.
func (f *fusion) rise(g *group) {
	const reach = 12
	if g.head != nil || g.steps == nil {
		return
	}
	earliest := max(g.position-reach, 0)
	for _, n := range g.steps {
		for _, o := range n.Operands {
			if h := f.maker[o.Value]; h != nil && h != g {
				earliest = max(earliest, h.position)
			}
		}
	}
	for _, h := range f.groups[earliest:g.position] {
		if len(h.nodes()) > 0 && f.admit(h, slices.Concat(h.steps, g.steps)) {
			g.steps = nil
			return
		}
	}
}

// admit gives g these steps if they make a valid kernel.
func (f *fusion) admit(g *group, steps []*ir.Node) bool {
	trial := group{head: g.head, steps: steps}
	nodes := trial.nodes()

	// An invocation holds only its own quad of what the kernel makes or
	// overwrites, so such things must be read by a step, element for element.
	inTail, onTheSide, overwritten := map[*ir.Value]bool{}, map[*ir.Value]bool{}, map[*ir.Array]bool{}
	for _, n := range nodes {
		if n.Out == nil || n.Rows != g.rows || n.Cols != g.cols {
			return false
		}
		inTail[n.Out] = true
		overwritten[n.Out.Array] = n.Out.Array != nil
		for _, o := range n.Operands {
			onTheSide[o.Value] = onTheSide[o.Value] || o.Stored
		}
	}
	type binding struct {
		value  *ir.Value
		octets bool
	}
	bound := map[binding]bool{}
	for _, n := range nodes {
		for _, o := range n.Operands {
			local := inTail[o.Value] || overwritten[o.Value.Array]
			if local && (n == g.head || !o.Whole()) || onTheSide[o.Value] && !o.Stored {
				return false
			}
			if !inTail[o.Value] && o.Value.Literal == "" {
				bound[binding{o.Value, o.Octets}] = true
			}
		}
		if f.escapes(n.Out, nodes) {
			bound[binding{value: n.Out}] = true
		}
	}
	if len(bound) > f.bindings {
		return false
	}
	g.steps = steps
	f.record(g)
	return true
}

func (f *fusion) record(g *group) {
	for _, n := range g.nodes() {
		f.home[n], f.maker[n.Out] = g, g
		for _, o := range n.Operands {
			if o.Stored {
				f.maker[o.Value] = g
			}
		}
	}
}

// escapes reports whether v is needed outside these nodes, and so must be stored.
func (f *fusion) escapes(v *ir.Value, nodes []*ir.Node) bool {
	return v.Array != nil || f.kept.has(v) ||
		slices.ContainsFunc(f.readers[v], func(n *ir.Node) bool { return !slices.Contains(nodes, n) })
}
