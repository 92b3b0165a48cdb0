package gpu

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/compile"
	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// MatMul is x·w, for x […,K] and a matrix w [K,N]. Either may be transposed at
// no cost, so a linear layer is x.MatMul(weight.T()). Only x may carry a tangent.
func (x *Tensor) MatMul(w *Tensor) *Tensor {
	g := x.graph
	if len(x.view.Shape) < 2 || len(w.view.Shape) != 2 {
		return g.Fail(fmt.Errorf("matmul %v·%v: want […,K]·[K,N]", x, w))
	}
	if x.Dim(-1) != w.Dim(0) {
		return g.Fail(fmt.Errorf("matmul %v·%v: inner sizes %d and %d differ", x, w, x.Dim(-1), w.Dim(0)))
	}
	flat := func(t *Tensor) factor { return t.Reshape(-1, t.Dim(-1)).factor() }
	y := g.valuesOnly(func() *Tensor {
		return g.multiply(flat(x), w.T().factor()).Reshape(x.view.Shape.With(len(x.view.Shape)-1, w.Dim(1))...)
	})
	return y.derive("matmul",
		edge{
			from:     x,
			tangent:  func(dx *Tensor) *Tensor { return dx.MatMul(w) },
			gradient: func(gy *Tensor) *Tensor { return gy.MatMul(w.T()) },
		},
		edge{from: w, gradient: func(gy *Tensor) *Tensor {
			if w.columnMajor() { // lay the gradient out as the weight is
				return g.contractRows(flat(gy), flat(x)).T()
			}
			return g.contractRows(flat(x), flat(gy))
		}})
}

// maxChunk is the longest run of a sum that one invocation adds up. It is well
// inside the loop budget.
const maxChunk = 1 << 14

// A factor is an operand of products: matrices [layers…,outer,depth], summed along depth.
type factor struct {
	ir.Operand
	patches      *shaders.Patches // if set, the matrix is patches of the operand
	layers       Shape
	outer, depth int
	alongDepth   bool // the operand's columns, and so its quads, run along depth
}

// factor presents matrices so that their quads are contiguous.
func (x *Tensor) factor() factor {
	rows, cols := len(x.view.Shape)-2, len(x.view.Shape)-1
	if rows < 0 { // a failure's placeholder
		return factor{}
	}
	f := factor{Operand: x.as(""), layers: x.view.Shape[:rows], outer: x.view.Shape[rows], depth: x.view.Shape[cols], alongDepth: true}
	if x.columnMajor() {
		f.Shape, f.Strides, f.alongDepth = slices.Clone(f.Shape), slices.Clone(f.Strides), false
		slices.Reverse(f.Shape[rows:])
		slices.Reverse(f.Strides[rows:])
	}
	return f
}

func (f factor) transposed() factor {
	f.outer, f.depth, f.alongDepth = f.depth, f.outer, !f.alongDepth
	return f
}

// named describes the factor to a shader.
func (f factor) named(name string, unchecked bool) (shaders.Factor, ir.Operand) {
	described := shaders.Factor{Name: name, Rows: f.depth, AlongK: f.alongDepth}
	if f.alongDepth {
		described.Rows = f.outer
	}
	if f.Name = name; f.patches != nil {
		patches := *f.patches
		patches.Name, patches.Unchecked, f.Name = name, unchecked, name+"_pixels"
		described.Patches = &patches
	}
	return described, f.Operand
}

// leastCooperative is the size from which a product fills enough of a cooperative matrix.
const leastCooperative = 16

// suitsTensorCores decides by two sizes of a product that do not depend on the batch, since
// the answer changes the bits.
func (g *Graph) suitsTensorCores(a, b int) bool {
	return g.tensorCores && min(a, b) >= leastCooperative
}

// multiply is a·bᵀ in each layer, where the rows of a follow the batch.
func (g *Graph) multiply(a, b factor) *Tensor {
	return g.gemm(a, b, shaders.Product{Chunk: maxChunk, Cooperative: g.suitsTensorCores(b.outer, b.depth)})
}

// contractRows is aᵀ·b, the form of a weight's gradient: a long sum with a small
// result. On a GPU the sum is cut until there are two workgroups for each multiprocessor
// (split-K).
func (g *Graph) contractRows(a, b factor) *Tensor {
	p := shaders.Product{Chunk: maxChunk, Cooperative: g.suitsTensorCores(a.depth, b.depth)}
	if g.target.Schedule == Tiled {
		step := 16 // terms that a kernel takes at a time, none of which may belong to another part
		if p.Cooperative {
			step = shaders.MaxDeep * g.target.MatrixSide
		}
		parts := max(2*g.target.Multiprocessors/(a.layers.Len()*ceilDiv(a.depth, 128)*ceilDiv(b.depth, 128)), 1)
		p.Chunk = min(max(roundUp(ceilDiv(a.outer, parts), step), 256), maxChunk)
	}
	return g.gemm(a.transposed(), b.transposed(), p).storedAs(f32)
}

// gemm emits a·bᵀ in each layer. Of p it takes Chunk and Cooperative.
func (g *Graph) gemm(a, b factor, p shaders.Product) *Tensor {
	if g.err != nil {
		return g.Scalar(0)
	}
	p.M, p.K, p.N, p.Layers, p.Chunk, p.Elem = a.outer, a.depth, b.outer, a.layers.Len(), min(p.Chunk, a.depth), f32
	var left, right ir.Operand
	p.A, left = a.named("a", p.Cooperative)
	p.B, right = b.named("b", p.Cooperative)
	switch {
	case p.Cooperative:
		p.Elem, left, right = f16, g.inOctets(left), g.inOctets(right)
	case g.half:
		p.Elem, left, right = f16, g.narrowed(left), g.narrowed(right)
	}
	bodies, err := compile.Tilings(p, g.target)
	if err != nil {
		return g.Fail(err)
	}
	parts := g.emit(Shape{ceilDiv(p.K, p.Chunk), p.Layers * p.M, p.N}, &ir.Node{
		Body: bodies[0], Variants: bodies, Operands: []ir.Operand{left, right},
		FLOPs: 2 * float64(p.Layers*p.M) * float64(p.N) * float64(p.K),
	})
	if g.err != nil {
		return parts
	}
	if p.Chunk < p.K {
		parts.storedAs(f32)
	}
	return parts.sumAxes(0, 1).Reshape(slices.Concat(a.layers, Shape{p.M, p.N})...)
}

func (x *Tensor) columnMajor() bool {
	last := len(x.view.Shape) - 1
	return last > 0 && x.view.Strides[last-1] == 1 && x.view.Strides[last] != 1
}
