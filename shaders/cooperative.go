package shaders

import "fmt"

// An Extent counts things along the rows and the columns of a product's result.
type Extent struct{ M, N int }

// A Layout is how a workgroup divides its work into fragments: cooperative matrices.
type Layout struct {
	Subgroups Extent
	Fragments Extent // of the result, in each subgroup
	Deep      int    // fragments along K in a slab, up to [MaxDeep]
}

// MaxDeep is a multiple of every layout's Deep.
const MaxDeep = 4

// MatMulCooperative is the product on tensor cores. [MatMulCooperative.Fit] completes it.
type MatMulCooperative struct {
	Product
	Layout
	Side        int  // of a fragment
	Lanes       int  // the most invocations in a subgroup
	ScalarLoads bool // fragments load only from arrays of scalars

	Stages int // slabs of each operand in workgroup memory: 1 or 2
	Batch  int // fragments that a subgroup hands to the epilogue at a time
}

// Fit sets the tile, and spends some bytes of workgroup memory first on a second stage and
// then on the epilogue. It reports whether the layout can work at all.
func (p *MatMulCooperative) Fit(bytes, invocations int) bool {
	if p.Threads() > invocations || p.Threads()%p.Depth() != 0 {
		return false
	}
	p.TileM, p.TileN = p.Subgroups.M*p.Fragments.M*p.Side, p.Subgroups.N*p.Fragments.N*p.Side
	for p.Stages = 2; p.Stages > 0; p.Stages-- {
		for p.Batch = p.Fragments.N; p.Batch > 0; p.Batch-- {
			slabs := p.Slabs()
			if p.Fragments.N%p.Batch == 0 && 2*p.Stages*(slabs[0].Halves()+slabs[1].Halves())+4*p.Handed() <= bytes {
				return true
			}
		}
	}
	return false
}

func (MatMulCooperative) Name() string { return "matmul_cooperative" }

func (p MatMulCooperative) Iterations() int {
	return ceilDiv(p.Chunk, p.Depth()) + 1 + len(p.Rounds())*(ceilDiv(p.Handed()/4, p.Threads())+2)
}

func (p MatMulCooperative) String() string {
	return fmt.Sprintf("%v on %d subgroups", p.Product, p.Subgroups.M*p.Subgroups.N)
}

// Depth is the terms of the sum in one slab.
func (p MatMulCooperative) Depth() int { return p.Deep * p.Side }

// Overruns reports whether the last slab reaches past K.
func (p MatMulCooperative) Overruns() bool { return p.K%p.Depth() != 0 }

// Threads is the number of invocations in a workgroup.
func (p MatMulCooperative) Threads() int { return p.Subgroups.M * p.Subgroups.N * p.Lanes }

// Step is the rows of a, or the columns of b, that one load by every invocation covers.
func (p MatMulCooperative) Step() int { return 8 * p.Threads() / p.Depth() }

// Handed is the sums that go to the epilogue in one round.
func (p MatMulCooperative) Handed() int {
	return p.Subgroups.M * p.Subgroups.N * p.Batch * p.Side * p.Side
}

// Rounds lists the first of a subgroup's fragments in each round of the epilogue.
func (p MatMulCooperative) Rounds() (rounds []Extent) {
	for i := range p.Fragments.M {
		for j := 0; j < p.Fragments.N; j += p.Batch {
			rounds = append(rounds, Extent{i, j})
		}
	}
	return rounds
}

// A Slab is the part of an operand that is in workgroup memory, laid out as the operand is.
type Slab struct {
	Factor
	Role    string // A or B, as WGSL has it
	Tile    int    // rows of a, or columns of b
	Depth   int
	Fetches int // octets that each invocation stages
	// Partial means that some invocations have no last octet.
	Partial bool
	// LastOuter and LastK are where the operand's last loads start, along M or N and along K.
	LastOuter, LastK int
}

// Slabs lists those of a and b.
func (p MatMulCooperative) Slabs() []Slab {
	slab := func(f Factor, role string, outer, tile int) Slab {
		s := Slab{
			Factor: f, Role: role, Tile: tile, Depth: p.Depth(), Fetches: ceilDiv(tile, p.Step()), Partial: tile%p.Step() != 0,
			LastOuter: outer - 1, LastK: p.K - 1,
		}
		if f.AlongK {
			s.LastK -= s.LastK % 8
		} else {
			s.LastOuter -= s.LastOuter % 8
		}
		return s
	}
	return []Slab{slab(p.A, "A", p.M, p.TileM), slab(p.B, "B", p.N, p.TileN)}
}

// Pitch is the halves from one line to the next. An odd number of octets spreads any eight
// lines over all the banks.
func (s Slab) Pitch() int {
	if s.AlongK {
		return s.Depth + 8
	}
	return s.Tile + 8
}

// Halves is the slab's size.
func (s Slab) Halves() int {
	if s.AlongK {
		return s.Tile * s.Pitch()
	}
	return s.Depth * s.Pitch()
}

// RowMajor reports whether a fragment's rows, of a[M,K] or of b[K,N], are the slab's lines.
func (s Slab) RowMajor() bool { return s.AlongK == (s.Role == "A") }
