package compile

import (
	"fmt"
	"maps"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// stageBytes is about how much raw data is on the device at once while folding.
// A network's weights and what they fold into are never there together.
const stageBytes = 64 << 20

// keep packs the frozen values that some nodes read: constants, which the uploads fill, and
// the results of folded nodes.
func keep(readers []*ir.Node, t Target) (kept homes, uploads []Upload, buffers []*ir.Buffer) {
	var values []*ir.Value
	var sizes []int
	kept = homes{}
	for _, n := range readers {
		for _, o := range n.Operands {
			v := o.Value
			if _, seen := kept[v]; !seen && (v.Load != nil || v.Node != nil && v.Node.Folds()) {
				kept[v] = ir.Region{}
				values, sizes = append(values, v), append(sizes, v.Bytes())
			}
		}
	}
	regions, buffers := ir.Pack(sizes, t.BindingBytes)
	for i, v := range values {
		if kept[v] = regions[i]; v.Load != nil {
			uploads = append(uploads, upload(v, regions[i]))
		}
	}
	return kept, uploads, buffers
}

// fold makes the passes that run the folded nodes. One can end wherever nothing that it
// made or loaded is still needed.
func fold(nodes []*ir.Node, kept homes, t Target) (passes []Pass, err error) {
	t.Variants = false // they run once
	lastUse := map[*ir.Value]int{}
	for i, n := range nodes {
		for _, o := range n.Operands {
			if !kept.has(o.Value) {
				lastUse[o.Value] = i
			}
		}
	}
	first, reach, bytes := 0, 0, 0
	for i, n := range nodes {
		reach = max(reach, lastUse[n.Out])
		for _, o := range n.Operands {
			if reach = max(reach, lastUse[o.Value]); o.Value.Load != nil {
				bytes += o.Value.Bytes()
			}
		}
		if i == len(nodes)-1 || reach <= i && bytes >= stageBytes {
			pass, err := foldStage(nodes[first:i+1], kept, t)
			if err != nil {
				return nil, err
			}
			passes, first, bytes = append(passes, pass), i+1, 0
		}
	}
	return passes, nil
}

func foldStage(nodes []*ir.Node, kept homes, t Target) (Pass, error) {
	var staged []*ir.Buffer
	var uploads []Upload
	kept = maps.Clone(kept)
	for _, n := range nodes {
		for _, o := range n.Operands {
			if v := o.Value; v.Load != nil && !kept.has(v) {
				buffer := &ir.Buffer{Bytes: v.Bytes()}
				kept[v] = buffer.Whole()
				staged, uploads = append(staged, buffer), append(uploads, upload(v, kept[v]))
			}
		}
	}
	pass, err := schedule(nodes, nil, kept, t)
	pass.Staged, pass.Uploads = staged, uploads
	return pass, err
}

func upload(v *ir.Value, r ir.Region) Upload {
	load, want := v.Load, v.Len // and not v, which would keep the whole graph alive
	return Upload{r, func() ([]float32, error) {
		data, err := load()
		if err == nil && len(data) != want {
			err = fmt.Errorf("a constant of %d elements was given %d", want, len(data))
		}
		return data, err
	}}
}
