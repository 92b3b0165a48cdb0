package edm2

import (
	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// F is the raw network.
func (n Network) F(w model.Weights, in model.Input) *gpu.Tensor {
	return n.unet(w.In("unet"), in.Z, n.condition(w.In("unet"), in), in)
}

// Condition is the embedding that the blocks receive.
func (n Network) Condition(w model.Weights, in model.Input) *gpu.Tensor {
	return n.condition(w.In("unet"), in)
}

// LogVariance is the head that EDM2's own loss uses, from the same layers.
func LogVariance(w model.Weights, sigma *gpu.Tensor) *gpu.Tensor {
	return linear(w.In("logvar_linear"), fourier(w.In("logvar_fourier"), 128)(sigma.Log().Scale(0.25)), 1)
}
