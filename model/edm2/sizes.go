package edm2

import (
	"fmt"

	"github.com/remeanflow/remeanflow/model"
)

// A Size is the few numbers that tell the published networks apart.
type Size struct {
	Width     int // of the first level; level l has l + 1 times as many channels
	Blocks    int
	HeadWidth int
	Dropout   float64
}

// Sizes are the published sizes, and a tiny one for trials.
func Sizes() map[string]Size {
	return map[string]Size{
		"tiny": {16, 1, 16, 0},
		"xs":   {128, 3, 64, 0},
		"s":    {192, 3, 64, 0},
		"m":    {256, 3, 64, 0.1},
		"l":    {320, 3, 64, 0.1},
		"xl":   {384, 3, 64, 0.1},
		"xxl":  {448, 3, 64, 0.1},
	}
}

// defaults has the settings that no published network changes.
func defaults() Network {
	return Network{
		Heads: map[string]int{}, SigmaData: 0.5, Clip: 256,
		Balances: Balances{Label: 0.5, Skip: 0.5, Residual: 0.3, Attention: 0.3},
	}
}

// For lays the size out for some images. There are up to four levels, while the
// sides halve evenly and stay at 4 or more. Those of at most 16×16 pixels have
// attention, as does the decoder's first block.
func (s Size) For(g model.Geometry) Network {
	n := defaults()
	n.Blocks, n.Features, n.Dropout = s.Blocks, s.Width, s.Dropout
	for height, width := g.Height, g.Width; ; height, width = height/2, width/2 {
		n.Embedding += s.Width
		n.Widths = append(n.Widths, n.Embedding)
		heads := n.Embedding / s.HeadWidth
		for heads > 0 && n.Embedding%heads != 0 {
			heads--
		}
		for i := 0; i <= s.Blocks && height*width <= 16*16; i++ {
			n.Heads[stageName(decoder, height, width, fmt.Sprint("block", i))] = heads
			if i < s.Blocks {
				n.Heads[stageName(encoder, height, width, fmt.Sprint("block", i))] = heads
			}
		}
		if len(n.Widths) == 4 || height%2 != 0 || width%2 != 0 || min(height, width) < 8 {
			n.Heads[stageName(decoder, height, width, "in0")] = heads
			return n
		}
	}
}

// LatentEncoding is that of EDM2's 512×512 networks: each channel of the Stable
// Diffusion VAE's latents, brought to mean 0 and deviation ½.
func LatentEncoding() model.Encoding {
	mean, deviation := []float32{5.81, 3.25, 0.12, -2.15}, []float32{4.17, 4.62, 3.71, 3.28}
	scale, bias := make([]float32, 4), make([]float32, 4)
	for c := range scale {
		scale[c] = 0.5 / deviation[c]
		bias[c] = -scale[c] * mean[c]
	}
	return model.Latents(scale, bias, true)
}
