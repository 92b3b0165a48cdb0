// Package mlp is a residual network over flattened images. It is small enough to
// train in a minute without a GPU.
package mlp

import (
	"cmp"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// Network is the architecture.
type Network struct {
	Width int `json:"width"`
	Depth int `json:"depth"` // residual blocks
	// Direct outputs the velocity itself, which suits data of a few dimensions.
	Direct bool `json:"direct,omitempty"`
}

const (
	epsilon     = 1e-5
	frequencies = 8
	// minTime bounds the velocity near the data, where t vanishes.
	minTime = 0.05
)

// Path is how the network's flow is followed. Below minTime its output is no
// longer the velocity, so the last step does not look there.
func Path() model.Path { return model.Path{Start: 1, EulerLast: true} }

// Family implements [model.Network].
func (Network) Family() string { return "mlp" }

// Check implements [model.Network].
func (n Network) Check() error {
	return cmp.Or(settings.InRange("width", n.Width, 2, 8192), settings.InRange("depth", n.Depth, 1, 128))
}

// Rate implements [model.Network].
func (n Network) Rate(fresh bool) float64 {
	if fresh {
		return min(0.4/float64(n.Width), 4e-3)
	}
	return n.Rate(true) / 2
}

// Velocity implements [model.Network]. A network narrower than the image cannot
// pass noise through, so it predicts the image x̂, and u = (z − x̂)/t.
func (n Network) Velocity(w model.Weights, in model.Input) *gpu.Tensor {
	z := in.Z.Reshape(in.Z.Dim(0), -1)
	overT := in.T.Clamp(minTime, 1).Pow(-1) // early, so that the last layer's tail can use it
	c := n.condition(w, in)

	h := w.In("input").Linear(z, n.Width, model.FanIn(0.3)).Add(c)
	gain := c.Shift(1)
	for i := range n.Depth {
		block := w.In("blocks").At(i)
		b := block.In("fc1").Linear(h.LayerNorm(epsilon), n.Width, model.FanIn(1)).SiLU().Mul(gain)
		h = h.Add(block.In("fc2").Linear(b, n.Width, model.Zeros))
	}
	y := w.In("output").Linear(h.LayerNorm(epsilon), z.Dim(1), model.Zeros)
	if !n.Direct {
		y = z.Sub(y).Mul(overT)
	}
	return y.Reshape(in.Z.Shape()...)
}

// condition embeds the times and the label, as [B,Width].
func (n Network) condition(w model.Weights, in model.Input) *gpu.Tensor {
	t := in.T.Broadcast(in.T.Dim(0), 2*frequencies) // at full size, t − r needs no kernel of its own
	c := w.In("time").Linear(features(t), n.Width, model.FanIn(1))
	if in.R != nil { // starts at zero, so that a new student equals its teacher
		c = c.Add(w.In("interval").Project(features(t.Sub(in.R)), n.Width, model.Zeros))
	}
	if in.Classes > 0 {
		c = c.Add(w.In("label").Param("weight", model.Normal(0.3), in.Classes+1, n.Width).Lookup(in.Labels))
	}
	return in.Guide(w, c)
}

// features maps t, repeated along each row, to sin(k·t) and then cos(k·t), for k = 1…8. Higher
// frequencies would make the derivative along t, and so the target, noisy.
func features(t *gpu.Tensor) *gpu.Tensor {
	var rates, phases [2 * frequencies]float32
	for i := range rates {
		rates[i], phases[i] = float32(i%frequencies+1), float32(i/frequencies)*math.Pi/2
	}
	g := t.Graph()
	return t.Mul(g.Table(rates[:])).Add(g.Table(phases[:])).Sin()
}
