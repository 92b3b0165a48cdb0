// Package eval scores a model's samples against real images.
package eval

import (
	"context"
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/score"
)

// Images are real images, such as a data.Set.
type Images interface {
	Len() int
	Geometry() model.Geometry
	Example(i int, visit uint64, x []float32) (label int, err error)
}

// A Result is the scores of some samples.
type Result struct {
	Count       int `json:"count"`
	Evaluations int `json:"evaluations"`
	// PixelDistance is the Fréchet distance on the real images' first 64 principal components.
	PixelDistance float64 `json:"pixel_distance"`
	// Agreement is the share of samples whose nearest real image has their class.
	Agreement float64 `json:"class_agreement"`
}

// Run scores count samples, of each class in turn.
func Run(ctx context.Context, e *gpu.Engine, m *model.Model, o sample.Options, seed uint64, count int, reference Images) (r Result, err error) {
	size := m.Geometry.Len()
	if reference.Geometry() != m.Geometry || m.Encoding.Latent() || size > 4096 {
		return r, fmt.Errorf("the reference is %v, and the model makes %s of %v; both must be the same pixels, at most 4,096 values",
			reference.Geometry(), m.Encoding.Kind, m.Geometry)
	}
	real, classes := make([]float32, reference.Len()*size), make([]int, reference.Len())
	for i := range classes {
		if classes[i], err = reference.Example(i, 0, real[i*size:][:size]); err != nil {
			return r, err
		}
	}
	s, err := sample.New(ctx, e, m, o)
	if err != nil {
		return r, err
	}
	defer s.Close()
	labels := sample.Cycle(m, 0, count)
	x, err := s.Generate(ctx, sample.Noise{Seed: seed}, labels)
	if err != nil {
		return r, err
	}
	pixels := model.ToPixels(x)
	model.FromPixels(x, pixels)

	r = Result{Count: count, Evaluations: s.Evaluations()}
	components, err := score.FitComponents(model.ToPixels(real), size, 64)
	if err != nil {
		return r, err
	}
	if r.PixelDistance, err = components.Distance(pixels); err != nil {
		return r, err
	}
	err = score.Distances(ctx, e, x, real, size, func(i int, squared []float32) {
		if classes[slices.Index(squared, slices.Min(squared))] == labels[i] {
			r.Agreement += 1 / float64(count)
		}
	})
	return r, err
}
