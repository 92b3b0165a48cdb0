package gpu

import (
	"context"
	"fmt"
	"maps"
	"strconv"
)

// stageBytes is about how much raw data is on the device at once while folding.
// A network's weights and what they fold into are never there together.
const stageBytes = 64 << 20

// folds reports whether the node need only run once.
func (n *node) folds() bool { return n.out != nil && n.out.frozen }

// keep packs the frozen values that some nodes read: constants, and the results of
// folded nodes. They are not filled yet.
func (a *Arena) keep(readers []*node) (map[*value]*Array, error) {
	var values []*value
	var specs []Spec
	kept := map[*value]*Array{}
	for _, n := range readers {
		for _, o := range n.operands {
			v := o.value
			if _, seen := kept[v]; !seen && (v.load != nil || v.node != nil && v.node.folds()) {
				kept[v] = nil
				values, specs = append(values, v), append(specs, Spec{strconv.Itoa(len(specs)), Shape{v.words()}})
			}
		}
	}
	set, err := a.NewSet(specs)
	if err != nil {
		return nil, err
	}
	for i, v := range values {
		kept[v] = set.Array(specs[i].Name)
	}
	return kept, nil
}

// fold fills the kept arrays, by loading constants and running the folded nodes.
func (e *Engine) fold(ctx context.Context, nodes []*node, kept map[*value]*Array) error {
	for v, array := range kept {
		if v.load == nil {
			continue
		}
		if err := v.loadInto(ctx, array); err != nil {
			return err
		}
	}

	// A stage can end wherever nothing that it made or loaded is still needed.
	lastUse := map[*value]int{}
	for i, n := range nodes {
		for _, o := range n.operands {
			if kept[o.value] == nil {
				lastUse[o.value] = i
			}
		}
	}
	first, reach, bytes := 0, 0, 0
	for i, n := range nodes {
		reach = max(reach, lastUse[n.out])
		for _, o := range n.operands {
			if reach = max(reach, lastUse[o.value]); o.value.load != nil {
				bytes += 4 * o.value.len
			}
		}
		if i == len(nodes)-1 || reach <= i && bytes >= stageBytes {
			if err := e.foldStage(ctx, nodes[first:i+1], kept); err != nil {
				return err
			}
			first, bytes = i+1, 0
		}
	}
	return nil
}

func (e *Engine) foldStage(ctx context.Context, nodes []*node, kept map[*value]*Array) error {
	stage, arrays := e.NewArena(), maps.Clone(kept)
	defer stage.Release()
	for _, n := range nodes {
		for _, o := range n.operands {
			if v := o.value; v.load != nil && arrays[v] == nil {
				arrays[v] = stage.Floats(v.len)
				if err := v.loadInto(ctx, arrays[v]); err != nil {
					return err
				}
			}
		}
	}
	plan, err := e.Tuned("").newPlan(ctx, nodes, nil, arrays)
	if err != nil {
		return err
	}
	defer plan.release()
	if err := plan.Run(ctx); err != nil {
		return err
	}
	return e.Wait(ctx)
}

func (v *value) loadInto(ctx context.Context, a *Array) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	data, err := v.load()
	if err != nil {
		return err
	}
	if len(data) != v.len {
		return fmt.Errorf("a constant of %d elements was given %d", v.len, len(data))
	}
	if a.err != nil {
		return a.err
	}
	return a.buffer.Write(a.offset, bytesOf(data))
}
