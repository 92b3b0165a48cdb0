package compile

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/remeanflow/remeanflow/shaders"
)

// A tiling is a kernel for a matrix product, with its estimated cost.
type tiling struct {
	body shaders.Body
	cost float64
}

// Tilings lists the few kernels that may be fastest for a matrix product, the likeliest
// first. They all give the same bits.
func Tilings(p shaders.Product, t Target) ([]shaders.Body, error) {
	switch {
	case p.Cooperative:
		return cooperativeProducts(p, t)
	case t.Schedule == Direct:
		return likeliest(directProducts(p), 4, 1.75), nil
	case t.Schedule == Textbook:
		p.TileM, p.TileN = 64, 64
		if p.M%64 != 0 || p.N%64 != 0 || p.K%16 != 0 || !p.A.AlongK || p.B.AlongK || p.Half() {
			return nil, fmt.Errorf("the textbook product takes whole tiles of row-major f32 matrices, not %d×%d×%d", p.M, p.K, p.N)
		}
		return []shaders.Body{shaders.MatMulTextbook{Product: p}}, nil
	default:
		return likeliest(tiledProducts(p, t), 4, 1.75), nil
	}
}

// likeliest returns at most so many tilings, whose costs are within a factor of the least.
func likeliest(all []tiling, most int, factor float64) (bodies []shaders.Body) {
	slices.SortStableFunc(all, func(a, b tiling) int { return cmp.Compare(a.cost, b.cost) })
	for _, t := range all[:min(most, len(all))] {
		if t.cost <= factor*all[0].cost {
			bodies = append(bodies, t.body)
		}
	}
	return bodies
}

// tiledProducts estimates when each tile would finish on a large GPU. Bigger
// tiles do more arithmetic for each load, but waste more at the edges and may
// leave multiprocessors idle. The efficiencies are estimates from that ratio.
func tiledProducts(p shaders.Product, t Target) (all []tiling) {
	for _, tile := range []struct {
		m, n, span int
		efficiency float64
	}{{128, 128, 2, 1}, {128, 64, 2, 0.9}, {64, 128, 2, 0.9}, {64, 64, 1, 0.6}, {32, 32, 1, 0.4}} {
		p.TileM, p.TileN = tile.m, tile.n
		cost := float64(max(p.Workgroups(), t.Multiprocessors)*tile.m*tile.n) / tile.efficiency
		all = append(all, tiling{shaders.MatMulTiled{Product: p, Span: tile.span}, cost})
	}
	return all
}

// directProducts estimates each tile's work on a software driver. The costs, roughly in
// nanoseconds, were fitted to timings of Mesa 22.
func directProducts(p shaders.Product) (all []tiling) {
	const (
		sharedLoad = 56 // of a block that all invocations use
		ownLoad    = 30 // of a block for each invocation
		arithmetic = 37 // of one block of results, four terms deep
		// Compiling one block of results, spread over a thousand runs. It keeps
		// small products from paying seconds for a large tile.
		compiling = 30_000
	)
	for _, tall := range []bool{false, true} {
		for shared := 1; shared <= 4; shared++ {
			for own := 1; own <= 5; own++ {
				if p.TileM, p.TileN = 4*shared, 32*own; tall {
					p.TileM, p.TileN = p.TileN, p.TileM
				}
				steps := roundUp(p.Workgroups(), runtime.NumCPU()) * ceilDiv(p.Chunk, 4)
				cost := steps*(sharedLoad*shared+ownLoad*own+arithmetic*shared*own) + compiling*shared*own
				all = append(all, tiling{shaders.MatMulDirect{Product: p, Tall: tall}, float64(cost)})
			}
		}
	}
	return all
}
