package model

import (
	"fmt"
	"image"

	"github.com/remeanflow/remeanflow/gpu"
)

// Geometry is the size of one image. In memory, channels are last.
type Geometry struct {
	Height   int `json:"height"`
	Width    int `json:"width"`
	Channels int `json:"channels"`
}

func (g Geometry) String() string { return fmt.Sprintf("%d×%d×%d", g.Channels, g.Height, g.Width) }

// Len is the number of values in one image.
func (g Geometry) Len() int { return g.Height * g.Width * g.Channels }

// Size is the width and the height.
func (g Geometry) Size() image.Point { return image.Pt(g.Width, g.Height) }

// Batch is the shape of n images.
func (g Geometry) Batch(n int) gpu.Shape { return gpu.Shape{n, g.Height, g.Width, g.Channels} }

func (g Geometry) check() error {
	if min(g.Height, g.Width, g.Channels) < 1 || max(g.Height, g.Width, g.Channels) > 4096 {
		return fmt.Errorf("images of %v have a size outside 1 to 4096", g)
	}
	return nil
}

// ChannelsFirst reorders images [N,H,W,C] to [N,C,H,W], as PyTorch holds them.
func (g Geometry) ChannelsFirst(x []float32) []float32 {
	return transpose(x, g.Height*g.Width, g.Channels)
}

// ChannelsLast reorders images [N,C,H,W] to [N,H,W,C].
func (g Geometry) ChannelsLast(x []float32) []float32 {
	return transpose(x, g.Channels, g.Height*g.Width)
}

func transpose(x []float32, rows, cols int) []float32 {
	out := make([]float32, len(x))
	for base := 0; base < len(x); base += rows * cols {
		for r := range rows {
			for c := range cols {
				out[base+c*rows+r] = x[base+r*cols+c]
			}
		}
	}
	return out
}

// Image wraps the bytes of one image: RGB if it has three channels, and
// otherwise its first channel in grey.
func (g Geometry) Image(pixels []byte) image.Image {
	bounds := image.Rect(0, 0, g.Width, g.Height)
	if g.Channels != 3 {
		grey := image.NewGray(bounds)
		for i := range grey.Pix {
			grey.Pix[i] = pixels[i*g.Channels]
		}
		return grey
	}
	rgb := image.NewRGBA(bounds)
	for i := range g.Height * g.Width {
		copy(rgb.Pix[4*i:], pixels[3*i:3*i+3])
		rgb.Pix[4*i+3] = 0xff
	}
	return rgb
}

// A Picture is one image's bytes [H,W,C], with its label or −1.
type Picture struct {
	Geometry
	Pixels []byte
	Label  int
}
