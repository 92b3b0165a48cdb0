// Package compile turns a graph's nodes into a [Program] for a [Target]. It needs no device.
//
// It prunes what no write depends on, folds what depends only on constants, fuses
// elementwise steps into the epilogues of kernels, assigns buffers by lifetime, and
// renders each kernel's WGSL.
package compile

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// Compile returns an error that wraps [ir.ErrTooLarge] if a tensor does not fit a binding.
func Compile(g ir.Graph, t Target) (_ *Program, err error) {
	nodes := prune(g)
	if err := checkUpdates(nodes, g.Writes); err != nil {
		return nil, err
	}
	always := slices.DeleteFunc(slices.Clone(nodes), (*ir.Node).Folds)
	once := slices.DeleteFunc(nodes, func(n *ir.Node) bool { return !n.Folds() })

	p := &Program{}
	var kept homes
	var uploads []Upload
	kept, uploads, p.Constants = keep(slices.Concat(always, g.Writes), t)
	if p.Pass, err = schedule(always, g.Writes, kept, t); err != nil {
		return nil, err
	}
	p.Setup, err = fold(once, kept, t)
	p.Setup = slices.Insert(p.Setup, 0, Pass{Uploads: uploads})
	return p, err
}

// homes are the places of values that outlive a pass, and are not arrays.
type homes map[*ir.Value]ir.Region

func (h homes) has(v *ir.Value) bool { return h[v].Buffer != nil }

// schedule makes the dispatches of a pass.
func schedule(nodes, writes []*ir.Node, kept homes, t Target) (pass Pass, err error) {
	f := fuse(nodes, writes, kept, t.Bindings)
	kernels := make([]*kernel, len(f.groups))
	for i, g := range f.groups {
		kernels[i] = f.kernel(g)
	}

	var slots map[*ir.Value]*ir.Buffer
	slots, pass.Scratch = assignSlots(kernels, func(v *ir.Value) bool { return v.Array == nil && !kept.has(v) })
	region := func(v *ir.Value) ir.Region {
		switch {
		case v.Array != nil:
			return v.Array.Region()
		case kept.has(v):
			return kept[v]
		default:
			return ir.Region{Buffer: slots[v], Size: v.Bytes()}
		}
	}
	for _, k := range kernels { // before the slower work, since the caller may try again with less
		for _, o := range k.operands {
			if err := CheckFits(o.Value.Bytes(), t); err != nil {
				return pass, err
			}
		}
	}
	for _, k := range kernels {
		d, err := k.dispatch(region, t)
		if err != nil {
			return pass, err
		}
		pass.Dispatches = append(pass.Dispatches, d)
	}
	return pass, nil
}

// CheckFits refuses a tensor of more bytes than a binding holds.
func CheckFits(bytes int, t Target) error {
	if bytes > t.BindingBytes {
		return fmt.Errorf("%w: a tensor takes %d MiB, and a binding holds %d", ir.ErrTooLarge, bytes>>20, t.BindingBytes>>20)
	}
	return nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
