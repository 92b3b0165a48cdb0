package shaders

import "fmt"

// Product is what all schedules of c[M,N] = a[M,K]·b[K,N] share.
type Product struct {
	M, N, K      int
	Chunk        int // terms in each part of the result
	A, B         Factor
	TileM, TileN int
}

// A Factor says how an operand of a product is stored.
type Factor struct {
	Name string
	// AlongK means that the operand's columns are the summed axis: it is
	// a[M,K] or bᵀ[N,K]. Otherwise it is aᵀ[K,M] or b[K,N].
	AlongK bool
}

func (p Product) String() string { return fmt.Sprintf("depth %d, tile %d×%d", p.K, p.TileM, p.TileN) }

// Factors lists both operands.
func (p Product) Factors() []Factor { return []Factor{p.A, p.B} }

// Workgroups implements [Body].
func (p Product) Workgroups() int {
	return ceilDiv(p.M, p.TileM) * ceilDiv(p.N, p.TileN) * ceilDiv(p.K, p.Chunk)
}

// MatMulTiled is the schedule for GPUs. Its tile sides are multiples of 32·Span.
type MatMulTiled struct {
	Product
	Span int // blocks of 4×4 along each side of an invocation's share
}

func (MatMulTiled) Name() string      { return "matmul_tiled" }
func (p MatMulTiled) Iterations() int { return ceilDiv(p.Chunk, 16) + 1 }

// Overruns reports whether the last step reads past K.
func (p MatMulTiled) Overruns() bool { return p.K%16 != 0 }

// Threads is the number of invocations in a workgroup.
func (p MatMulTiled) Threads() int { return p.TileM * p.TileN / (16 * p.Span * p.Span) }

// Fetches is the number of blocks that an invocation stages for each slab.
func (p MatMulTiled) Fetches() int { return ceilDiv(p.TileM+p.TileN, p.Threads()) }

// MatMulDirect is the schedule for software drivers. TileM is a multiple of 4,
// and TileN of 32.
type MatMulDirect struct{ Product }

func (MatMulDirect) Name() string      { return "matmul_direct" }
func (p MatMulDirect) Iterations() int { return ceilDiv(p.Chunk, 4) + p.TileM + 2 }

// Overruns reports whether the last step reads past K.
func (p MatMulDirect) Overruns() bool { return p.K%4 != 0 }

// BlocksM is the height of an invocation's share, in blocks of 4×4.
func (p MatMulDirect) BlocksM() int { return p.TileM / 4 }

// BlocksN is the width of an invocation's share, in blocks of 4×4.
func (p MatMulDirect) BlocksN() int { return p.TileN / 32 }

// MatMulTextbook is the yardstick of the benchmarks, with tiles of 64 × 64.
type MatMulTextbook struct{ Product }

func (MatMulTextbook) Name() string      { return "matmul_textbook" }
func (p MatMulTextbook) Iterations() int { return 18 * ceilDiv(p.Chunk, 16) }

// Overruns is false: this kernel takes only whole tiles.
func (MatMulTextbook) Overruns() bool { return false }
