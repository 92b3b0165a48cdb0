package gpu

import (
	"fmt"

	"github.com/remeanflow/remeanflow/shaders"
)

// MatMul is x·w, for x […,K] and a matrix w [K,N]. Either may be transposed at
// no cost, so a linear layer is x.MatMul(weight.T()). Only x may carry a tangent.
func (x *Tensor) MatMul(w *Tensor) *Tensor {
	g := x.graph
	if len(x.shape) < 2 || len(w.shape) != 2 {
		return g.Fail(fmt.Errorf("matmul %v·%v: want […,K]·[K,N]", x, w))
	}
	if x.Dim(-1) != w.Dim(0) {
		return g.Fail(fmt.Errorf("matmul %v·%v: inner sizes %d and %d differ", x, w, x.Dim(-1), w.Dim(0)))
	}
	flat := func(t *Tensor) *Tensor { return t.Reshape(-1, t.Dim(-1)) }
	y := g.valuesOnly(func() *Tensor {
		return multiply(flat(x), w, maxChunk).Reshape(x.shape.with(len(x.shape)-1, w.Dim(1))...)
	})
	return y.derive("matmul",
		edge{
			from:     x,
			tangent:  func(dx *Tensor) *Tensor { return dx.MatMul(w) },
			gradient: func(gy *Tensor) *Tensor { return gy.MatMul(w.T()) },
		},
		edge{from: w, gradient: func(gy *Tensor) *Tensor {
			if w.columnMajor() { // lay the gradient out as the weight is
				return contractRows(flat(gy), flat(x)).T()
			}
			return contractRows(flat(x), flat(gy))
		}})
}

// maxChunk is the longest run of a sum that one invocation adds up. It is well
// inside the loop budget.
const maxChunk = 1 << 14

// contractRows is aᵀ·b, the form of a weight's gradient: a long sum with a small
// result. On a GPU the sum is cut until there are workgroups to fill the device.
func contractRows(a, b *Tensor) *Tensor {
	chunk := maxChunk
	if a.graph.schedule == Tiled {
		parts := max(busyWorkgroups/(ceilDiv(a.Dim(1), 128)*ceilDiv(b.Dim(1), 128)), 1)
		chunk = min(max(roundUp(ceilDiv(a.Dim(0), parts), 16), 256), maxChunk)
	}
	return multiply(a.T(), b, chunk)
}

// multiply emits a[M,K]·b[K,N], summed in runs of chunk terms.
func multiply(a, b *Tensor, chunk int) *Tensor {
	g := a.graph
	if g.err != nil {
		return a
	}
	p := shaders.Product{M: a.Dim(0), K: a.Dim(1), N: b.Dim(1), Chunk: min(chunk, a.Dim(1))}
	var left, right operand
	p.A, left = a.factor("a")
	p.B, right = b.T().factor("b")
	body, err := g.schedule.product(p)
	if err != nil {
		return g.Fail(err)
	}
	parts := g.emit(Shape{ceilDiv(p.K, p.Chunk), p.M, p.N}, &node{
		body: body, operands: []operand{left, right},
		flops: 2 * float64(p.M) * float64(p.N) * float64(p.K),
	})
	if g.err != nil {
		return parts
	}
	return parts.sumAxes(0, 1).Reshape(p.M, p.N)
}

// factor presents x [·,K] to a product so that its quads are contiguous.
func (x *Tensor) factor(name string) (shaders.Factor, operand) {
	if x.columnMajor() {
		return shaders.Factor{Name: name}, x.T().as(name)
	}
	return shaders.Factor{Name: name, AlongK: true}, x.as(name)
}

func (x *Tensor) columnMajor() bool {
	return len(x.shape) == 2 && x.strides[0] == 1 && x.strides[1] != 1
}
