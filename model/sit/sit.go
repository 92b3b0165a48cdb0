// Package sit is the transformer of Ma et al., "SiT: Exploring Flow and
// Diffusion-based Generative Models with Scalable Interpolant Transformers"
// (2024). Weights have the names of the published checkpoint.
package sit

import (
	"cmp"
	"fmt"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// Network is the architecture.
type Network struct {
	Width  int `json:"width"`
	Depth  int `json:"depth"`
	Heads  int `json:"heads"`
	Hidden int `json:"hidden"` // width inside each MLP
	Patch  int `json:"patch"`  // side, in pixels
	// LearnSigma doubles the last layer's channels. The second half is unused.
	LearnSigma bool `json:"learn_sigma"`
}

const (
	epsilon     = 1e-6
	frequencies = 128
)

// Path is SiT's own Heun sampler, whose guidance leaves the fourth channel alone.
func Path() model.Path { return model.Path{Start: 1, GuidedChannels: 3} }

// Family implements [model.Network].
func (Network) Family() string { return "sit" }

// Check implements [model.Network].
func (n Network) Check() error {
	err := cmp.Or(
		settings.InRange("width", n.Width, 4, 8192),
		settings.InRange("depth", n.Depth, 1, 256),
		settings.InRange("heads", n.Heads, 1, n.Width),
		settings.InRange("hidden", n.Hidden, 1, 32768),
		settings.InRange("patch", n.Patch, 1, 64))
	if err == nil && (n.Width%n.Heads != 0 || n.Width/n.Heads > 128) {
		err = settings.Errorf("width %d does not divide into %d heads of at most 128", n.Width, n.Heads)
	}
	return err
}

// Rate implements [model.Network]. It is SiT's own 10⁻⁴ at the width of XL, and
// grows as the network narrows, faster for fresh weights.
func (n Network) Rate(fresh bool) float64 {
	narrowing := 1152 / float64(n.Width)
	if fresh {
		return min(1e-4*math.Pow(narrowing, 1.25), 3e-3)
	}
	return min(1e-4*narrowing, 1e-3)
}

// Velocity implements [model.Network]. SiT's clock runs the other way, and it
// predicts data − noise, so u(z, t) = −S(z, 1 − t).
func (n Network) Velocity(w model.Weights, in model.Input) *gpu.Tensor {
	b, p, channels := in.Z.Dim(0), n.Patch, in.Z.Dim(3)
	rows, cols := in.Z.Dim(1)/p, in.Z.Dim(2)/p
	if rows*p != in.Z.Dim(1) || cols*p != in.Z.Dim(2) {
		return in.Z.Graph().Fail(fmt.Errorf("patches of %d do not tile images of %d×%d; use another patch or size", p, in.Z.Dim(1), in.Z.Dim(2)))
	}

	patches := in.Z.Reshape(b, rows, p, cols, p, channels).Permute(0, 1, 3, 5, 2, 4).Reshape(b, rows*cols, -1)
	embed := w.In("x_embedder.proj")
	h := patches.MatMul(embed.Param("weight", model.Xavier, n.Width, channels, p, p).Reshape(n.Width, -1).T())
	h = h.Add(embed.Param("bias", model.Zeros, n.Width)).Add(w.Fixed("pos_embed", positions(cols), 1, rows*cols, n.Width))

	c := n.condition(w, in).SiLU().Reshape(b, 1, n.Width)
	for i := range n.Depth {
		h = n.block(w.In("blocks").At(i), h, c)
	}

	last, outputs := w.In("final_layer"), channels
	if n.LearnSigma {
		outputs *= 2
	}
	m := modulation(last, c, 2)
	h = last.In("linear").Linear(modulate(h, m[0], m[1]), p*p*outputs, model.Zeros)
	pixels := h.Reshape(b, rows, cols, p, p, outputs).Slice(5, 0, channels).Permute(0, 1, 3, 2, 4, 5)
	return pixels.Scale(-1).Reshape(in.Z.Shape()...)
}

// block is a transformer block with adaLN-Zero conditioning (Peebles and Xie 2023,
// figure 3). It maps tokens h [B,T,D] and c [B,1,D] to [B,T,D].
func (n Network) block(w model.Weights, h, c *gpu.Tensor) *gpu.Tensor {
	m := modulation(w, c, 6)

	qkv := w.In("attn.qkv").Linear(modulate(h, m[0], m[1]), 3*n.Width, model.Xavier)
	mixed := qkv.Reshape(h.Dim(0), h.Dim(1), 3, n.Heads, -1).Attention().Reshape(h.Shape()...)
	h = h.Add(w.In("attn.proj").Linear(mixed, n.Width, model.Xavier).Mul(m[2]))

	hidden := w.In("mlp.fc1").Linear(modulate(h, m[3], m[4]), n.Hidden, model.Xavier).GELU()
	return h.Add(w.In("mlp.fc2").Linear(hidden, n.Width, model.Xavier).Mul(m[5]))
}

// modulation maps c to vectors like it: shift, scale and gate, in turn. They start
// at zero, so a new block is the identity.
func modulation(w model.Weights, c *gpu.Tensor, count int) []*gpu.Tensor {
	width := c.Dim(-1)
	all := w.In("adaLN_modulation.1").Linear(c, count*width, model.Zeros)
	parts := make([]*gpu.Tensor, count)
	for i := range parts {
		parts[i] = all.Slice(-1, i*width, width)
	}
	return parts
}

func modulate(h, shift, scale *gpu.Tensor) *gpu.Tensor {
	gain := scale.Broadcast(h.Shape()...).Shift(1) // at full size, it fuses into the norm
	return h.LayerNorm(epsilon).Mul(gain).Add(shift)
}

// condition embeds the times and the label, as [B,Width]. The label table's last
// row is the null class.
func (n Network) condition(w model.Weights, in model.Input) *gpu.Tensor {
	small := model.Normal(0.02)
	embed := func(w model.Weights, t *gpu.Tensor, last model.Init) *gpu.Tensor {
		hidden := w.In("mlp.0").Linear(features(t.Scale(-1).Shift(1)), n.Width, small).SiLU()
		return w.In("mlp.2").Linear(hidden, n.Width, last)
	}
	c := embed(w.In("t_embedder"), in.T, small)
	if in.R != nil { // ends in zeros, so that a new student equals its teacher
		c = c.Add(embed(w.In("r_embedder"), in.R, model.Zeros))
	}
	c = c.Add(w.In("y_embedder.embedding_table").Param("weight", small, in.Classes+1, n.Width).Lookup(in.Labels))
	return in.Guide(w, c)
}

// features maps τ [B,1] to all cos(τ·fₖ) and then all sin(τ·fₖ), with fₖ = 10000^(−k/128).
func features(tau *gpu.Tensor) *gpu.Tensor {
	rates := make([]float32, frequencies)
	for k := range rates {
		rates[k] = float32(math.Pow(10000, -float64(k)/frequencies))
	}
	angles := tau.Mul(tau.Graph().Table(rates))
	return angles.Cos().Concat(1, angles.Sin())
}

// positions fills [1,T,D] with the sines and cosines of each token's column, and
// then of its row, at the rates 10000^(−k/(D/4)).
func positions(cols int) model.Init {
	return func(data []float32, shape gpu.Shape, _ random.Key) {
		quarter := shape[2] / 4
		for token := range shape[1] {
			for k := range quarter {
				rate := math.Pow(10000, -float64(k)/float64(quarter))
				for half, place := range []int{token % cols, token / cols} {
					sin, cos := math.Sincos(float64(place) * rate)
					at := token*shape[2] + 2*half*quarter + k
					data[at], data[at+quarter] = float32(sin), float32(cos)
				}
			}
		}
	}
}
