package compile

import (
	"errors"

	"github.com/remeanflow/remeanflow/shaders"
)

type extent = shaders.Extent

// layouts are those of the cooperative GEMM, with their tiles for fragments of 16×16. The
// efficiencies are estimates from the traffic in workgroup memory, which on an A100 takes as
// long as the multiplications at 4×2 fragments a subgroup, and less at 4×4.
var layouts = []struct {
	shaders.Layout
	efficiency float64
}{
	{shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 4, N: 4}, Deep: 2}, 1},    // 128×128
	{shaders.Layout{Subgroups: extent{M: 2, N: 4}, Fragments: extent{M: 4, N: 2}, Deep: 2}, 0.95}, // 128×128, in half the registers
	{shaders.Layout{Subgroups: extent{M: 2, N: 4}, Fragments: extent{M: 4, N: 4}, Deep: 2}, 0.95}, // 128×256, kindest to the L2 cache
	{shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 4, N: 3}, Deep: 2}, 0.9},  // 128×96, for 192 channels
	{shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 3, N: 4}, Deep: 2}, 0.9},  // 96×128, for their weights
	{shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 4, N: 2}, Deep: 2}, 0.75}, // 128×64
	{shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 2, N: 4}, Deep: 2}, 0.75}, // 64×128
	// A product with so few tiles waits for memory at every step, so this one takes fewer.
	{shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 2, N: 2}, Deep: 4}, 0.55}, // 64×64
}

// emulated is the layout for a software driver, which takes seconds to compile the others.
var emulated = shaders.Layout{Subgroups: extent{M: 2, N: 2}, Fragments: extent{M: 1, N: 1}, Deep: 1}

// cooperativeProducts estimates when each layout that fits the target would finish, counting
// whole waves of workgroups and whole slabs.
func cooperativeProducts(p shaders.Product, t Target) ([]shaders.Body, error) {
	var all []tiling
	offer := func(l shaders.Layout, efficiency float64) {
		body := shaders.MatMulCooperative{Product: p, Layout: l, Side: t.MatrixSide, Lanes: t.MaxSubgroup, ScalarLoads: t.ScalarMatrixLoads}
		if body.Fit(t.WorkgroupBytes, t.Invocations) {
			work := roundUp(body.Workgroups(), t.Multiprocessors) * body.TileM * body.TileN * roundUp(p.Chunk, body.Depth())
			all = append(all, tiling{body, float64(work) / efficiency})
		}
	}
	if t.Schedule == Direct {
		offer(emulated, 1)
	} else {
		for _, l := range layouts {
			offer(l.Layout, l.efficiency)
		}
	}
	if all == nil {
		return nil, errors.New("no cooperative GEMM fits this device's workgroups")
	}
	return likeliest(all, 3, 1.3), nil
}
