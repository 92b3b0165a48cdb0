package model

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/settings"
)

// A Prior is the distribution at t = 1: a mixture of round Gaussians. The zero
// value is unit noise.
type Prior struct {
	Means     [][]float32 `json:"means"`   // each the size of an image
	Weights   []float64   `json:"weights"` // one for each mean, in any scale
	Deviation float64     `json:"deviation"`
}

// Unit reports whether the prior is N(0, I).
func (p Prior) Unit() bool { return len(p.Means) == 0 }

// Draw returns one draw [B,size] for each of the keys; see [gpu.Normal].
func (p Prior) Draw(keys *gpu.Tensor, purpose random.Purpose, size int) *gpu.Tensor {
	z := gpu.Normal(keys, uint32(purpose), size)
	if p.Unit() {
		return z
	}
	// One more normal number picks the component, by the quantiles that it passes.
	g, pick := keys.Graph(), gpu.Normal(keys, uint32(purpose.Part(1)), 1)
	z = z.Scale(p.Deviation).Add(g.Table(p.Means[0]))
	for k := 1; k < len(p.Means); k++ {
		past := pick.Above(gpu.NormalQuantile(floats.Sum(p.Weights[:k]) / floats.Sum(p.Weights)))
		z = z.Add(g.Table(p.Means[k]).Sub(g.Table(p.Means[k-1])).Mul(past))
	}
	return z
}

func (p Prior) check(g Geometry) error {
	if p.Unit() {
		return nil
	}
	if len(p.Weights) != len(p.Means) {
		return fmt.Errorf("the prior has %d weights for %d means", len(p.Weights), len(p.Means))
	}
	err := cmp.Or(settings.InRange("the prior's components", len(p.Means), 1, 64),
		settings.InRange("the prior's deviation", p.Deviation, 0, math.MaxFloat32))
	for k, mean := range p.Means {
		if len(mean) != g.Len() {
			return fmt.Errorf("a mean of the prior has %d values, and an image has %d", len(mean), g.Len())
		}
		err = cmp.Or(err, settings.InRange("a weight of the prior", p.Weights[k], 1e-6, 1e6))
	}
	return err
}
