package edm2

import (
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// The magnitude-preserving layers: each maps inputs of unit variance to outputs
// of about unit variance. There are no biases.

const epsilon = 1e-4

// unit scales the last axis to a root mean square of 1.
func unit(x *gpu.Tensor) *gpu.Tensor { return x.UnitNorm(epsilon) }

func act(x *gpu.Tensor) *gpu.Tensor { return x.SiLU().Scale(1 / 0.596) }

// blend is ((1 − β)·a + β·b)/√((1 − β)² + β²).
func blend(a, b *gpu.Tensor, beta float64) *gpu.Tensor {
	length := math.Hypot(1-beta, beta)
	return a.Scale((1 - beta) / length).Add(b.Scale(beta / length))
}

// join concatenates channels, so that each side counts for its share whatever
// its width.
func join(a, b *gpu.Tensor, beta float64) *gpu.Tensor {
	na, nb := float64(a.Dim(-1)), float64(b.Dim(-1))
	k := math.Sqrt(na+nb) / math.Hypot(1-beta, beta)
	// Scaling after the concatenation spares storing each scaled side.
	scales := make([]float32, a.Dim(-1)+b.Dim(-1))
	for i := range scales {
		if scales[i] = float32(beta * k / math.Sqrt(nb)); i < a.Dim(-1) {
			scales[i] = float32((1 - beta) * k / math.Sqrt(na))
		}
	}
	return a.Concat(-1, b).Mul(a.Graph().Table(scales))
}

// fourier returns the map from s [B,1] to √2·cos(s·freqs + phases), which is [B,n].
func fourier(w model.Weights, n int) func(s *gpu.Tensor) *gpu.Tensor {
	freqs, phases := w.Fixed("freqs", model.Normal(2*math.Pi), n), w.Fixed("phases", model.Uniform(0, 2*math.Pi), n)
	return func(s *gpu.Tensor) *gpu.Tensor { return s.Mul(freqs).Add(phases).Cos().Scale(math.Sqrt2) }
}

// weight is a layer's effective weight, whose rows have length 1. The gradient
// flows through the normalisation. Training also forces it on the stored weight,
// which would otherwise grow and so slow its own learning.
func weight(w model.Weights, shape ...int) *gpu.Tensor {
	stored := w.Constrained("weight", model.Normal(1), unit, shape...)
	rows := unit(stored.Reshape(shape[0], -1)) // scaled in this shape, it needs no other kernel
	return rows.Scale(1 / math.Sqrt(float64(rows.Dim(1)))).Reshape(shape...)
}

func linear(w model.Weights, x *gpu.Tensor, out int) *gpu.Tensor {
	return x.MatMul(weight(w, out, x.Dim(-1)).T())
}

// conv keeps the size of its images.
func conv(w model.Weights, x *gpu.Tensor, out, kernel int) *gpu.Tensor {
	return x.Conv(weight(w, out, x.Dim(-1), kernel, kernel).Permute(0, 2, 3, 1), gpu.Same(kernel))
}

// gain is a learned number that starts at zero.
func gain(w model.Weights, name string) *gpu.Tensor { return w.Param(name, model.Zeros) }

// attention mixes all pixels of x [B,H,W,C].
func attention(w model.Weights, x *gpu.Tensor, heads int) *gpu.Tensor {
	b, c := x.Dim(0), x.Dim(-1)
	// Checkpoints interleave q, k and v. Reordering the weight's rows, not the
	// result's channels, costs nothing once the weights are frozen.
	rows := weight(w.In("attn_qkv"), 3*c, c, 1, 1).Reshape(heads, -1, 3, c).Permute(2, 0, 1, 3).Reshape(3*c, c)
	qkv := x.MatMul(rows.T()).Reshape(b, -1, 3, heads, c/heads)
	return conv(w.In("attn_proj"), unit(qkv).Attention().Reshape(x.Shape()...), c, 1)
}
