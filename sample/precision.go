package sample

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/model"
)

const (
	// trialSteps is the length of a teacher's solve when precisions are tried.
	trialSteps = 4
	// leastTried is the evaluations below which trying precisions would cost more than it saves.
	leastTried = 10_000
)

// Settle returns the options' precision, for a job of so many images. It chooses one for
// [gpu.Auto], and says why if that took a trial: a short solve of one batch.
func (o Options) Settle(ctx context.Context, e *gpu.Engine, m *model.Model, count int) (p gpu.Precision, why string, err error) {
	if o, err = o.Resolve(m); err != nil {
		return "", "", err
	}
	if o.Precision == gpu.Auto && (count*o.Steps < leastTried || o.Tolerance > 0 && o.Tolerance < 1) {
		return gpu.Single, "", nil // f16's own error can reach a level
	}
	if o.Batch = min(o.Batch, count); !m.Student {
		o.Method = o.With(Choice{Solver: Adams, Steps: trialSteps})
	}
	return e.Settle(ctx, o.Precision, func(ctx context.Context, e *gpu.Engine) ([]float32, time.Duration, error) {
		o.Precision = e.Precision()
		s, err := newSampler(ctx, e, m, o)
		if err != nil {
			return nil, 0, err
		}
		defer s.Close()
		o.Batch = s.options.Batch // f16 then has the batch that fits f32
		if err := s.begin(ctx, random.ProbeNoise, 0, 0); err != nil {
			return nil, 0, err
		}
		x, err := s.run(ctx, o.stages(m.Path), Cycle(m, 0, o.Batch))
		if err != nil && !errors.Is(err, errNotFinite) {
			return nil, 0, err
		}
		elapsed, err := e.Time(ctx, s.Plans()...)
		return x, elapsed, err
	})
}

// rescue solves again, in f32, each image of a batch that overflowed in f16.
func (s *Sampler) rescue(ctx context.Context, x []float32, solve func(single *Sampler, row int) ([]float32, error)) (err error) {
	if s.single == nil {
		o := s.options
		o.Precision, o.Batch = gpu.Single, 1
		if s.single, err = newSampler(ctx, s.work.Engine(), s.model, o); err != nil {
			return err
		}
	}
	for row, image := range slices.Collect(slices.Chunk(x, s.model.Geometry.Len())) {
		if model.Finite(image) {
			continue
		}
		again, err := solve(s.single, row)
		if err != nil {
			return err
		}
		copy(image, again)
	}
	return nil
}

// NewShared is like [New], for a job of so many images that ranks share. All take the first
// one's precision. It passes on any reason for that to note, which may be nil.
func NewShared(ctx context.Context, e *gpu.Engine, m *model.Model, o Options, count int, group *ranks.Group, note func(string)) (_ *Sampler, err error) {
	var why string
	if group.Leads() {
		if o.Precision, why, err = o.Settle(ctx, e, m, count); err != nil {
			return nil, err
		}
	}
	all, err := ranks.Exchange(group, o.Precision)
	if err != nil {
		return nil, err
	}
	if o.Precision = all[0]; why != "" && note != nil {
		note(why)
	}
	return New(ctx, e, m, o)
}
