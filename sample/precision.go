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
	// Tensor cores save so much that they are also tried for fewer, from so many FLOPs: about
	// ten seconds of a large GPU in f32.
	leastTriedFLOPs = 1e14
)

// Settle returns the options' arithmetic, for a job of so many images. It chooses what is
// automatic, and says why as [gpu.Engine.Choose] does. Its trial is a short solve of one batch.
func (o Options) Settle(ctx context.Context, e *gpu.Engine, m *model.Model, count int) (_ gpu.Arithmetic, why string, err error) {
	if o, err = o.Resolve(m); err != nil {
		return o.Arithmetic, "", err
	}
	if reason := o.untried(e, m, count); reason != "" {
		if o.TensorCores != gpu.TensorCoresOff && e.HasTensorCores() {
			why = "tensor cores are off: " + reason
		}
		return e.In(gpu.Single).Arithmetic(), why, nil
	}
	if o.Batch = min(o.Batch, count); !m.Student {
		o.Method = o.With(Choice{Solver: Adams, Steps: trialSteps})
	}
	return e.Choose(ctx, o.Arithmetic, func(ctx context.Context, e *gpu.Engine) ([]float32, time.Duration, error) {
		o.Arithmetic = e.Arithmetic()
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

// untried is why an automatic precision is f32 without a trial, or "".
func (o Options) untried(e *gpu.Engine, m *model.Model, count int) string {
	steps := count * o.Steps
	switch {
	case o.Precision != gpu.Auto || o.TensorCores == gpu.TensorCoresOn:
		return ""
	case o.Tolerance > 0 && o.Tolerance < 1:
		return "f16's own error can exceed a tolerance under 1"
	case steps >= leastTried || e.HasTensorCores() && float64(steps)*m.FLOPs() >= leastTriedFLOPs:
		return ""
	default:
		return "the job is too short to repay trying f16"
	}
}

// rescue solves again, in f32, each image of a batch that overflowed in f16.
func (s *Sampler) rescue(ctx context.Context, x []float32, solve func(single *Sampler, row int) ([]float32, error)) (err error) {
	if s.single == nil {
		o := s.options
		o.Arithmetic, o.Batch = gpu.Arithmetic{Precision: gpu.Single}, 1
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
// one's arithmetic. It passes on any reason for that to note, which may be nil.
func NewShared(ctx context.Context, e *gpu.Engine, m *model.Model, o Options, count int, group *ranks.Group, note func(string)) (_ *Sampler, err error) {
	var why string
	if group.Leads() {
		if o.Arithmetic, why, err = o.Settle(ctx, e, m, count); err != nil {
			return nil, err
		}
	}
	all, err := ranks.Exchange(group, o.Arithmetic)
	if err != nil {
		return nil, err
	}
	if o.Arithmetic = all[0]; why != "" && note != nil {
		note(why)
	}
	return New(ctx, e, m, o)
}
