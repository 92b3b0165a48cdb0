package train

import (
	"context"
	"math"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/model"
)

// firstLossScale brings the gradient at the network's output, which the adaptive loss holds
// near 2 over the number of values in a batch, to about 64. That leaves a factor of a
// thousand before f16 overflows, and a million before it loses digits.
func firstLossScale(m *model.Model, s Settings) float32 {
	return float32(math.Exp2(math.Round(math.Log2(32 * float64(s.Batch*m.Geometry.Len())))))
}

// settle chooses an automatic arithmetic, by the time and the gradient of a rank's
// share of the first batch.
func settle(ctx context.Context, e *gpu.Engine, m *model.Model, source Source, s Settings, group *ranks.Group) (gpu.Arithmetic, string, error) {
	return e.Choose(ctx, s.Arithmetic, func(ctx context.Context, e *gpu.Engine) ([]float32, time.Duration, error) {
		s.Arithmetic = e.Arithmetic()
		t, err := newReplica(ctx, e, m, source, s, group)
		if err != nil {
			return nil, 0, err
		}
		defer t.Close()
		scale, err := t.lossScale(ctx)
		var gradient []float32
		for ; err == nil; scale /= 16 { // training too would lower it
			if gradient, err = t.tryGradient(ctx, max(scale, 1)); model.Finite(gradient) || scale <= 1 {
				break
			}
		}
		if err != nil {
			return nil, 0, err
		}
		elapsed, err := e.Time(ctx, t.Plans()[:len(t.parts)]...)
		return gradient, elapsed, err
	})
}

// tryGradient returns the start of each weight's gradient on the first batch.
func (t *Trainer) tryGradient(ctx context.Context, scale float32) (gradient []float32, err error) {
	const kept = 4096
	if err := t.setLossScale(scale); err != nil {
		return nil, err
	}
	for _, part := range t.parts {
		if err := t.load(part, 0); err != nil {
			return nil, err
		}
		if err := part.plan.Run(ctx); err != nil {
			return nil, err
		}
	}
	for _, spec := range t.model.Specs() {
		all, err := t.adam.Gradient.Array(spec.Name).Download(ctx)
		if err != nil {
			return nil, err
		}
		for _, g := range all[:min(len(all), kept)] {
			gradient = append(gradient, g/scale)
		}
	}
	return gradient, nil
}

// setLossScale does nothing in f32, which has none.
func (t *Trainer) setLossScale(scale float32) error {
	if t.adam.Scale == nil {
		return nil
	}
	return t.adam.Scale.Upload([]float32{scale})
}

// lossScale is the present one, or in f32 0.
func (t *Trainer) lossScale(ctx context.Context) (float32, error) {
	if t.adam.Scale == nil {
		return 0, nil
	}
	scale, err := t.adam.Scale.Download(ctx)
	if err != nil {
		return 0, err
	}
	return scale[0], nil
}
