package model

import (
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/internal/settings"
)

// An Encoding relates a network's values to pictures.
type Encoding struct {
	// Kind is "pixels", for x = pixel/127.5 − 1, or "latents" of a VAE.
	Kind string `json:"kind"`
	// For latents, x = Scale·latent + Bias in each channel.
	Scale []float32 `json:"scale,omitempty"`
	Bias  []float32 `json:"bias,omitempty"`
	// UnitRange means that the VAE's pictures are in [0, 1], not [−1, 1].
	UnitRange bool `json:"unit_range,omitempty"`
}

const latents = "latents"

// Pixels is the encoding of a network that works on pictures.
func Pixels() Encoding { return Encoding{Kind: "pixels"} }

// Latents is the encoding of a network that works behind a VAE.
func Latents(scale, bias []float32, unitRange bool) Encoding {
	return Encoding{Kind: latents, Scale: scale, Bias: bias, UnitRange: unitRange}
}

// Latent reports whether pictures need a VAE.
func (e Encoding) Latent() bool { return e.Kind == latents }

func (e Encoding) check(g Geometry) error {
	if e.Latent() && (len(e.Scale) != g.Channels || len(e.Bias) != g.Channels) {
		return fmt.Errorf("the encoding has %d scales and %d biases for %d channels", len(e.Scale), len(e.Bias), g.Channels)
	}
	if !Finite(e.Scale) || !Finite(e.Bias) || slices.Contains(e.Scale, 0) {
		return fmt.Errorf("the encoding's scale %v and bias %v cannot be undone", e.Scale, e.Bias)
	}
	return settings.OneOf("the encoding", e.Kind, Pixels().Kind, latents)
}

// Finite reports whether no value is infinite or NaN.
func Finite(x []float32) bool {
	return !slices.ContainsFunc(x, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) })
}

// FromPixel is the value of a byte.
func FromPixel(p byte) float32 { return float32(p)/127.5 - 1 }

// Values returns those of some bytes.
func Values(pixels []byte) []float32 {
	x := make([]float32, len(pixels))
	for i, p := range pixels {
		x[i] = FromPixel(p)
	}
	return x
}

// ToPixels rounds values in [−1, 1] to bytes.
func ToPixels(x []float32) []byte {
	pixels := make([]byte, len(x))
	for i, v := range x {
		pixels[i] = byte(min(max(127.5*v+128, 0), 255))
	}
	return pixels
}
