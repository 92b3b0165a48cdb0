package shaders

import (
	"fmt"
	"image"
)

// Product is what all schedules of c[M,N] = a[M,K]·b[K,N] share.
type Product struct {
	M, N, K      int
	Layers       int // independent products, one after another in each operand
	Chunk        int // terms in each part of the result
	A, B         Factor
	Elem         Elem // of both
	Cooperative  bool // it runs on cooperative matrices, and its operands are in octets
	TileM, TileN int
}

// A Factor says how an operand of a product is stored.
type Factor struct {
	Name string
	Rows int // of the operand, in each layer
	// AlongK means that the operand's columns are the summed axis: it is
	// a[M,K] or bᵀ[N,K]. Otherwise it is aᵀ[K,M] or b[K,N].
	AlongK bool
	// Patches, if set, builds the operand from the one named NAME_pixels.
	Patches *Patches
}

// Patches is the geometry of a convolution's operand; see patches.wgsl.
type Patches struct {
	Name       string
	In, Out    image.Point // sizes of the image that is read, and of the result
	Taps       image.Point
	Padding    image.Point // at the top left
	Stride     int
	Channels   int
	Transposed bool // it leads from a convolution's result back to its input
	Unchecked  bool // nothing clamps indexes, so taps outside the image must not be loaded
}

// String gives the kind, and the operands' layouts as BLAS does: a linear layer is NT, the
// gradient of its input NN, and that of its weight TN.
func (p Product) String() string {
	kind := "linear"
	if p.A.Patches != nil || p.B.Patches != nil {
		kind = "conv"
	} else if p.Layers > 1 {
		kind = "batched"
	}
	a, b := "T", "N"
	if p.A.AlongK {
		a = "N"
	}
	if p.B.AlongK {
		b = "T"
	}
	return fmt.Sprintf("%s %s%s, depth %d, tile %d×%d", kind, a, b, p.K, p.TileM, p.TileN)
}

// Half reports whether the terms are f16.
func (p Product) Half() bool { return p.Elem == F16 }

// Factors lists both operands.
func (p Product) Factors() []Factor { return []Factor{p.A, p.B} }

// Workgroups implements [Body].
func (p Product) Workgroups() int {
	return p.Layers * ceilDiv(p.M, p.TileM) * ceilDiv(p.N, p.TileN) * ceilDiv(p.K, p.Chunk)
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

// MatMulDirect is the schedule for software drivers.
type MatMulDirect struct {
	Product
	// Tall lines the invocations up along the rows, not the columns. That side
	// of the tile is a multiple of 32, and the other of 4.
	Tall bool
}

func (MatMulDirect) Name() string      { return "matmul_direct" }
func (p MatMulDirect) Iterations() int { return ceilDiv(p.Chunk, 4) + p.TileM + 2 }

// Overruns reports whether the last step reads past K.
func (p MatMulDirect) Overruns() bool { return p.K%4 != 0 }

func (p MatMulDirect) String() string {
	if p.Tall {
		return p.Product.String() + " tall"
	}
	return p.Product.String()
}

// BlocksM is the height of an invocation's share, in blocks of 4×4.
func (p MatMulDirect) BlocksM() int {
	if p.Tall {
		return p.TileM / 32
	}
	return p.TileM / 4
}

// BlocksN is the width of an invocation's share, in blocks of 4×4.
func (p MatMulDirect) BlocksN() int { return p.TileM * p.TileN / (8 * 16 * p.BlocksM()) }

// MatMulTextbook is the yardstick of the benchmarks, with tiles of 64 × 64.
type MatMulTextbook struct{ Product }

func (MatMulTextbook) Name() string      { return "matmul_textbook" }
func (p MatMulTextbook) Iterations() int { return 18 * ceilDiv(p.Chunk, 16) }

// Overruns is false: this kernel takes only whole tiles.
func (MatMulTextbook) Overruns() bool { return false }
