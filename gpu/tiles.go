package gpu

import (
	"fmt"
	"math"
	"runtime"

	"github.com/remeanflow/remeanflow/shaders"
)

// busyWorkgroups fills an A100: two on each of its 108 multiprocessors.
const busyWorkgroups = 216

// product picks the kernel and the tile for a matrix product. The choice never
// changes the result's bits.
func (s Schedule) product(p shaders.Product) (shaders.Body, error) {
	switch s {
	case Direct:
		return directProduct(p), nil
	case Textbook:
		p.TileM, p.TileN = 64, 64
		if p.M%64 != 0 || p.N%64 != 0 || p.K%16 != 0 || !p.A.AlongK || p.B.AlongK {
			return nil, fmt.Errorf("the textbook product takes whole tiles of row-major matrices, not %d×%d×%d", p.M, p.K, p.N)
		}
		return shaders.MatMulTextbook{Product: p}, nil
	default:
		return tiledProduct(p), nil
	}
}

// tiledProduct picks the tile that would finish first on a large GPU. Bigger
// tiles do more arithmetic for each load, but waste more at the edges and may
// leave multiprocessors idle. The efficiencies are estimates from that ratio.
func tiledProduct(p shaders.Product) (best shaders.MatMulTiled) {
	least := math.Inf(1)
	for _, tile := range []struct {
		m, n, span int
		efficiency float64
	}{{128, 128, 2, 1}, {128, 64, 2, 0.9}, {64, 128, 2, 0.9}, {64, 64, 1, 0.6}, {32, 32, 1, 0.4}} {
		p.TileM, p.TileN = tile.m, tile.n
		if cost := float64(max(p.Workgroups(), busyWorkgroups/2)*tile.m*tile.n) / tile.efficiency; cost < least {
			least, best = cost, shaders.MatMulTiled{Product: p, Span: tile.span}
		}
	}
	return best
}

// directProduct picks the tile with the least work on a software driver. The
// costs, roughly in nanoseconds, were fitted to timings of Mesa 22.
func directProduct(p shaders.Product) (best shaders.MatMulDirect) {
	const (
		sharedLoad = 56 // of a block that all invocations use
		ownLoad    = 30 // of a block for each invocation
		arithmetic = 37 // of one block of results, four terms deep
		// Compiling one block of results, spread over a thousand runs. It keeps
		// small products from paying seconds for a large tile.
		compiling = 30_000
	)
	least := math.MaxInt
	for _, tall := range []bool{false, true} {
		for shared := 1; shared <= 4; shared++ {
			for own := 1; own <= 5; own++ {
				if p.TileM, p.TileN = 4*shared, 32*own; tall {
					p.TileM, p.TileN = p.TileN, p.TileM
				}
				steps := roundUp(p.Workgroups(), runtime.NumCPU()) * ceilDiv(p.Chunk, 4)
				cost := steps*(sharedLoad*shared+ownLoad*own+arithmetic*shared*own) + compiling*shared*own
				if cost < least {
					least, best = cost, shaders.MatMulDirect{Product: p, Tall: tall}
				}
			}
		}
	}
	return best
}
