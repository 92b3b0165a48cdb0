package gpu

import "slices"

// A group is the nodes of one kernel: at most one with a body, and the
// elementwise steps of its tail. They all have the same rows and columns.
type group struct {
	head       *node
	steps      []*node
	rows, cols int
	position   int // in the order of running
}

func (g *group) nodes() []*node {
	if g.head == nil {
		return g.steps
	}
	return append([]*node{g.head}, g.steps...)
}

// A fusion is a division of nodes into groups.
type fusion struct {
	groups   []*group
	maker    map[*value]*group
	home     map[*node]*group
	readers  map[*value][]*node
	kept     map[*value]*Array
	bindings int // the most that one kernel may have
}

// fuse divides nodes into kernels. A step joins the kernel that makes the last
// of its inputs if it can, which cannot form a cycle. A group that found no body
// to follow then moves into its first reader, or else into a kernel just before it.
// Writes come last, each in the first kernel that is safe.
func fuse(nodes, writes []*node, kept map[*value]*Array, bindings int) *fusion {
	f := &fusion{
		maker: map[*value]*group{}, home: map[*node]*group{}, readers: map[*value][]*node{},
		kept: kept, bindings: bindings,
	}
	arrayReaders := map[*Array][]*node{}
	for _, n := range slices.Concat(nodes, writes) {
		for _, o := range n.operands {
			if !o.stored {
				f.readers[o.value] = append(f.readers[o.value], n)
				arrayReaders[o.value.array] = append(arrayReaders[o.value.array], n)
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
		f.place(w, arrayReaders[w.out.array])
	}
	f.groups = slices.DeleteFunc(f.groups, func(g *group) bool { return len(g.nodes()) == 0 })
	return f
}

// place puts n after its inputs, and no earlier than the nodes in after.
func (f *fusion) place(n *node, after []*node) {
	var last *group
	follow := func(g *group) {
		if g != nil && (last == nil || g.position > last.position) {
			last = g
		}
	}
	for _, o := range n.operands {
		follow(f.maker[o.value])
	}
	for _, reader := range after {
		follow(f.home[reader])
	}
	if n.body == nil && last != nil && f.admit(last, append(slices.Clip(last.steps), n)) {
		return
	}
	g := &group{rows: n.rows, cols: n.cols, position: len(f.groups)}
	if n.body != nil {
		g.head = n
	} else {
		g.steps = []*node{n}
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
		for _, reader := range f.readers[n.out] {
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
		for _, o := range n.operands {
			if h := f.maker[o.value]; h != nil && h != g {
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
func (f *fusion) admit(g *group, steps []*node) bool {
	trial := group{head: g.head, steps: steps}
	nodes := trial.nodes()

	// An invocation holds only its own quad of what the kernel makes or
	// overwrites, so such things must be read by a step, element for element.
	inTail, onTheSide, overwritten := map[*value]bool{}, map[*value]bool{}, map[*Array]bool{}
	for _, n := range nodes {
		if n.out == nil || n.rows != g.rows || n.cols != g.cols {
			return false
		}
		inTail[n.out] = true
		overwritten[n.out.array] = n.out.array != nil
		for _, o := range n.operands {
			onTheSide[o.value] = onTheSide[o.value] || o.stored
		}
	}
	bound := map[*value]bool{}
	for _, n := range nodes {
		for _, o := range n.operands {
			local := inTail[o.value] || overwritten[o.value.array]
			if local && (n == g.head || !o.whole()) || onTheSide[o.value] && !o.stored {
				return false
			}
			if !inTail[o.value] && o.value.literal == "" {
				bound[o.value] = true
			}
		}
		if f.escapes(n.out, nodes) {
			bound[n.out] = true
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
		f.home[n], f.maker[n.out] = g, g
		for _, o := range n.operands {
			if o.stored {
				f.maker[o.value] = g
			}
		}
	}
}

// escapes reports whether v is needed outside these nodes, and so must be stored.
func (f *fusion) escapes(v *value, nodes []*node) bool {
	return v.array != nil || f.kept[v] != nil ||
		slices.ContainsFunc(f.readers[v], func(n *node) bool { return !slices.Contains(nodes, n) })
}
