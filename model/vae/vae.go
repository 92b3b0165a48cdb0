// Package vae is the autoencoder of Stable Diffusion (Rombach et al. 2022), which
// latent models work behind. Weights have the names of diffusers' checkpoints.
package vae

import (
	"image"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// Network is the architecture, with the keys of diffusers' config.json. It takes
// one image at a time: one of 256×256 is already 300 billion multiply-adds.
type Network struct {
	Widths  []int `json:"block_out_channels"`
	Blocks  int   `json:"layers_per_block"`
	Groups  int   `json:"norm_num_groups"`
	Latents int   `json:"latent_channels"`
}

const (
	epsilon = 1e-6
	colours = 3
)

// Factor is how many pixels a latent covers along each side.
func (n Network) Factor() int { return 1 << (len(n.Widths) - 1) }

// Encode maps an image [1,H,W,3] to the means and then the log-variances of its
// latents, along the channels.
func (n Network) Encode(root model.Weights, x *gpu.Tensor) *gpu.Tensor {
	w := root.In("encoder")
	h := conv(w.In("conv_in"), x, n.Widths[0], 3, gpu.Same(3))
	for i, width := range n.Widths {
		level := w.In("down_blocks").At(i)
		for j := range n.Blocks {
			h = n.resnet(level.In("resnets").At(j), h, width)
		}
		if i < len(n.Widths)-1 {
			h = conv(level.In("downsamplers.0.conv"), h, width, 3, gpu.Window{Stride: 2, After: image.Pt(1, 1)})
		}
	}
	h = n.exit(w, n.middle(w.In("mid_block"), h), 2*n.Latents)
	return conv(root.In("quant_conv"), h, 2*n.Latents, 1, gpu.Window{})
}

// Decode maps latents [1,h,w,C] to an image, which is not clamped.
func (n Network) Decode(root model.Weights, z *gpu.Tensor) *gpu.Tensor {
	w, widths := root.In("decoder"), slices.Clone(n.Widths)
	slices.Reverse(widths)
	h := conv(root.In("post_quant_conv"), z, n.Latents, 1, gpu.Window{})
	h = n.middle(w.In("mid_block"), conv(w.In("conv_in"), h, widths[0], 3, gpu.Same(3)))
	for i, width := range widths {
		level := w.In("up_blocks").At(i)
		for j := range n.Blocks + 1 {
			h = n.resnet(level.In("resnets").At(j), h, width)
		}
		if i < len(widths)-1 {
			h = conv(level.In("upsamplers.0.conv"), h.Upsample(), width, 3, gpu.Same(3))
		}
	}
	return n.exit(w, h, colours)
}

func (n Network) exit(w model.Weights, h *gpu.Tensor, out int) *gpu.Tensor {
	return conv(w.In("conv_out"), n.norm(w.In("conv_norm_out"), h).SiLU(), out, 3, gpu.Same(3))
}

func (n Network) middle(w model.Weights, h *gpu.Tensor) *gpu.Tensor {
	h = n.resnet(w.In("resnets.0"), h, h.Dim(-1))
	h = n.attention(w.In("attentions.0"), h)
	return n.resnet(w.In("resnets.1"), h, h.Dim(-1))
}

func (n Network) resnet(w model.Weights, h *gpu.Tensor, width int) *gpu.Tensor {
	b := conv(w.In("conv1"), n.norm(w.In("norm1"), h).SiLU(), width, 3, gpu.Same(3))
	b = conv(w.In("conv2"), n.norm(w.In("norm2"), b).SiLU(), width, 3, gpu.Same(3))
	if h.Dim(-1) != width {
		h = conv(w.In("conv_shortcut"), h, width, 1, gpu.Window{})
	}
	return h.Add(b)
}

// attention has one head as wide as the layer, which is too wide for the fused
// kernel. The scores of one image are small enough to store.
func (n Network) attention(w model.Weights, h *gpu.Tensor) *gpu.Tensor {
	width := h.Dim(-1)
	linear := func(name string, x *gpu.Tensor) *gpu.Tensor { return w.In(name).Linear(x, width, model.Xavier) }
	x := n.norm(w.In("group_norm"), h).Reshape(-1, width)
	scores := linear("query", x).MatMul(linear("key", x).T()).Scale(1 / math.Sqrt(float64(width)))
	return h.Add(linear("proj_attn", scores.Softmax().MatMul(linear("value", x))).Reshape(h.Shape()...))
}

func (n Network) norm(w model.Weights, h *gpu.Tensor) *gpu.Tensor {
	width := h.Dim(-1)
	return h.GroupNorm(n.Groups, epsilon).Mul(w.Param("weight", model.Uniform(1, 1), width)).Add(w.Param("bias", model.Zeros, width))
}

func conv(w model.Weights, x *gpu.Tensor, out, kernel int, window gpu.Window) *gpu.Tensor {
	weight := w.Param("weight", model.FanIn(1), out, x.Dim(-1), kernel, kernel)
	return x.Conv(weight.Permute(0, 2, 3, 1), window).Add(w.Param("bias", model.Zeros, out))
}
