// Package edm2 is the magnitude-preserving U-Net of Karras et al., "Analyzing and
// Improving the Training Dynamics of Diffusion Models" (2024), as a flow. Weights
// have the names of the published checkpoints.
package edm2

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// Network is the architecture.
type Network struct {
	Widths []int `json:"widths"` // of each level, from the finest
	Blocks int   `json:"blocks"` // at each level of the encoder; the decoder has one more
	// Heads gives the attention heads of the blocks that have any, by names such
	// as "enc.16x16_block0".
	Heads     map[string]int `json:"heads"`
	Features  int            `json:"features"`  // Fourier features of the time
	Embedding int            `json:"embedding"` // width of the conditioning

	SigmaData float64  `json:"sigma_data"`
	Balances  Balances `json:"balances"`
	Clip      float64  `json:"clip"`
	Dropout   float64  `json:"dropout"`
	// RawTime means that the time input is t, not ln(σ)/4; see [Network.Refit].
	RawTime bool `json:"raw_time"`
}

// Balances are the second operand's share in each kind of blend or join.
type Balances struct {
	Label     float64 `json:"label"`
	Skip      float64 `json:"skip"`
	Residual  float64 `json:"residual"`
	Attention float64 `json:"attention"`
}

// The range of noise levels that EDM2 samples over.
const (
	minSigma = 0.002
	maxSigma = 80
)

// Path is EDM2's own sampler: steps in σ, from 80 to 0.002 and then to 0.
func Path() model.Path {
	return model.Path{Start: maxSigma / (maxSigma + 1.0), EulerLast: true, MinSigma: minSigma}
}

// Family implements [model.Network].
func (Network) Family() string { return "edm2" }

// Check implements [model.Network].
func (n Network) Check() error {
	err := cmp.Or(
		settings.InRange("levels", len(n.Widths), 1, 12),
		settings.InRange("depth", n.Blocks, 1, 32),
		settings.InRange("features", n.Features, 1, 8192),
		settings.InRange("embedding", n.Embedding, 1, 8192),
		settings.InRange("sigma_data", n.SigmaData, 1e-3, 1e3),
		settings.InRange("the label balance", n.Balances.Label, 0, 1),
		settings.InRange("the skip balance", n.Balances.Skip, 0, 1),
		settings.InRange("the residual balance", n.Balances.Residual, 0, 1),
		settings.InRange("the attention balance", n.Balances.Attention, 0, 1),
		settings.InRange("clip", n.Clip, 1e-6, math.MaxFloat32),
		settings.InRange("dropout", n.Dropout, 0, 0.9))
	for _, width := range n.Widths {
		err = cmp.Or(err, settings.InRange("width", width, 1, 8192))
	}
	return err
}

// Rate implements [model.Network]. Stored weights are of size 1, so fresh ones
// take EDM2's own 10⁻². Trained ones take the 2·10⁻⁴ that suits size S, and more
// as the network narrows.
func (n Network) Rate(fresh bool) float64 {
	if fresh {
		return 1e-2
	}
	return min(2e-4*192/float64(n.Widths[0]), 3e-3)
}

// Velocity implements [model.Network]. With σ = t/(1 − t), EDM2's denoiser is a
// skip connection plus F, and v = (z − D)/t. Written out with
// ν² = t² + σ_d²·(1 − t)², that has no division by t or by 1 − t:
//
//	v = (t − σ_d²·(1 − t))/ν²·z − σ_d/ν·F(z/ν)
func (n Network) Velocity(w model.Weights, in model.Input) *gpu.Tensor {
	t := in.T.Reshape(-1, 1, 1, 1)
	signal := t.Scale(-n.SigmaData).Shift(n.SigmaData)
	overNu := t.Mul(t).Add(signal.Mul(signal)).Pow(-0.5)

	w = w.In("unet")
	x := in.Z.Mul(overNu)
	f := n.unet(w, x, n.condition(w, in), in)
	return x.Mul(t.Sub(signal.Scale(n.SigmaData)).Mul(overNu)).Sub(f.Mul(overNu.Scale(n.SigmaData)))
}

// condition embeds the times and the label, as [B,Embedding].
func (n Network) condition(w model.Weights, in model.Input) *gpu.Tensor {
	features, time := fourier(w.In("emb_fourier"), n.Features), in.T
	if !n.RawTime {
		t := in.T.Clamp(1e-5, 1-1e-5)
		time = t.Div(t.Scale(-1).Shift(1)).Log().Scale(0.25)
	}
	e := linear(w.In("emb_noise"), features(time), n.Embedding)
	if in.R != nil {
		// Normalisation would undo zero weights, and a blend would shrink e, so
		// only a plain sum with a zero gain leaves the teacher as it is.
		e = e.Add(linear(w.In("emb_interval"), features(in.T.Sub(in.R)), n.Embedding).Mul(gain(w, "interval_gain")))
	}
	if in.Classes > 0 { // the null class is a row of zeros
		label := in.Labels.OneHot(in.Classes).Scale(math.Sqrt(float64(in.Classes)))
		e = blend(e, linear(w.In("emb_label"), label, n.Embedding), n.Balances.Label)
	}
	return act(in.Guide(w, e))
}

func (n Network) unet(w model.Weights, x, e *gpu.Tensor, in model.Input) *gpu.Tensor {
	g := x.Graph()
	if step := 1 << (len(n.Widths) - 1); x.Dim(1)%step != 0 || x.Dim(2)%step != 0 {
		return g.Fail(fmt.Errorf("%d levels need images whose sides %d divides, not %d×%d", len(n.Widths), step, x.Dim(1), x.Dim(2)))
	}
	s := stages{Network: n, w: w, e: e, in: in}

	// A channel of ones stands in for the missing biases.
	h := x.Concat(-1, g.Scalar(1).Broadcast(x.Dim(0), x.Dim(1), x.Dim(2), 1))
	var skips []*gpu.Tensor
	for level, width := range n.Widths {
		if level == 0 {
			h = conv(w.In(stageName(encoder, h.Dim(1), h.Dim(2), "conv")), h, width, 3)
		} else {
			h = s.block(encoder, "down", h.Downsample(), h.Dim(-1))
		}
		skips = append(skips, h)
		for i := range n.Blocks {
			h = s.block(encoder, fmt.Sprint("block", i), h, width)
			skips = append(skips, h)
		}
	}
	for level, width := range slices.Backward(n.Widths) {
		if level == len(n.Widths)-1 {
			h = s.block(decoder, "in1", s.block(decoder, "in0", h, width), width)
		} else {
			h = s.block(decoder, "up", h.Upsample(), h.Dim(-1))
		}
		for i := range n.Blocks + 1 {
			h = s.block(decoder, fmt.Sprint("block", i), join(h, skips[len(skips)-1], n.Balances.Skip), width)
			skips = skips[:len(skips)-1]
		}
	}
	return conv(w.In("out_conv"), h, x.Dim(-1), 3).Mul(gain(w, "out_gain"))
}

// The halves of the U.
const (
	encoder = "enc"
	decoder = "dec"
)

func stageName(half string, height, width int, role string) string {
	return fmt.Sprintf("%s.%dx%d_%s", half, height, width, role)
}

// stages is what all the blocks of one pass share.
type stages struct {
	Network
	w     model.Weights
	e     *gpu.Tensor
	in    model.Input
	count int
}

// block maps h [B,H,W,·] to [B,H,W,width].
func (s *stages) block(half, role string, h *gpu.Tensor, width int) *gpu.Tensor {
	name := stageName(half, h.Dim(1), h.Dim(2), role)
	w := s.w.In(name)
	s.count++
	skip := func(h *gpu.Tensor) *gpu.Tensor {
		if h.Dim(-1) == width {
			return h
		}
		return conv(w.In("conv_skip"), h, width, 1)
	}

	if half == encoder {
		h = unit(skip(h))
	}
	scale := linear(w.In("emb_linear"), s.e, width).Mul(gain(w, "emb_gain")).Shift(1)
	b := act(conv(w.In("conv_res0"), act(h), width, 3).Mul(scale.Reshape(-1, 1, 1, width)))
	b = conv(w.In("conv_res1"), s.in.Dropout(b, s.Dropout, s.count), width, 3)
	h = blend(skip(h), b, s.Balances.Residual)

	if heads := s.Heads[name]; heads > 0 {
		if width%heads != 0 {
			return h.Graph().Fail(fmt.Errorf("%s: %d heads do not divide its width of %d", name, heads, width))
		}
		h = blend(h, attention(w, h, heads), s.Balances.Attention)
	}
	return h.Clamp(-s.Clip, s.Clip)
}
