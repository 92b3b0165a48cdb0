package bench

import (
	"context"
	"fmt"
	"os"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
)

// The names of each network's workloads.
const (
	evaluation   = "teacher evaluation"
	pairs        = "pairs of 8 evaluations"
	flowStep     = "flow step"
	meanFlowStep = "meanflow step"
	guidedStep   = "guided step"
	oneStep      = "one-step sampling"
)

func (b *Bench) networkCases() (cases []recipe) {
	for _, n := range b.Networks() {
		add := func(name string, prepare func(context.Context, *gpu.Engine, *model.Model) (workload, error)) {
			cases = append(cases, recipe{n.Name, name, gpu.Half, func(ctx context.Context, e *gpu.Engine) (workload, error) {
				m, err := n.Teacher()
				if err == nil && name != evaluation && name != pairs && name != flowStep {
					m, err = m.NewStudent(0)
				}
				if err == nil && name == guidedStep {
					m, err = m.NewGuided(2)
				}
				if err != nil {
					return workload{}, err
				}
				return prepare(ctx, e, m)
			}})
		}
		add(evaluation, b.sampling)
		add(pairs, b.pairs)
		add(flowStep, b.step)
		add(meanFlowStep, b.step)
		add(guidedStep, b.step)
		add(oneStep, b.sampling)
	}
	if b.Model != nil {
		return cases
	}
	return append(cases, recipe{"vae", "decoding", gpu.Single, b.decoding})
}

// sampling is one evaluation. A student's includes drawing the noise and reading the
// images back. The first image must be what the plain algorithms make of it alone, in f32.
func (b *Bench) sampling(ctx context.Context, e *gpu.Engine, m *model.Model) (w workload, err error) {
	options := sample.Options{Steps: 1, Batch: b.Batch, Arithmetic: e.Arithmetic()}
	if !m.Student {
		options.Solver = sample.Euler
	}
	var want []float32
	if !e.Offline() {
		plain, err := sample.New(ctx, e.Plain(), m, sample.Options{Method: options.Method, Batch: 1})
		if err != nil {
			return w, err
		}
		want, err = plain.Generate(ctx, sample.Noise{}, []int{0})
		if plain.Close(); err != nil {
			return w, err
		}
	}

	s, err := sample.New(ctx, e, m, options)
	if err != nil {
		return w, err
	}
	if e.Offline() {
		return workload{batch: s.Options().Batch, plans: s.Plans(), close: s.Close}, nil
	}
	labels := sample.Cycle(m, 0, s.Options().Batch)
	got, err := s.Generate(ctx, sample.Noise{}, labels)
	if err == nil {
		err = agree(got, want, tolerance(e, 1e-3))
	}
	if err != nil {
		s.Close()
		return w, err
	}
	run := s.Plans()[0].Run
	if m.Student {
		run = func(ctx context.Context) error {
			_, err := s.Generate(ctx, sample.Noise{}, labels)
			return err
		}
	}
	return workload{batch: len(labels), flops: float64(len(labels)) * m.FLOPs(), plans: s.Plans(), time: repeating(e, run), close: s.Close}, nil
}

// pairs is a batch of the whole stage, with the disk, once the stage is under way.
func (b *Bench) pairs(_ context.Context, e *gpu.Engine, m *model.Model) (workload, error) {
	const steps = 8
	return workload{batch: b.Batch, flops: steps * float64(b.Batch) * m.FLOPs(), close: func() {},
		time: func(ctx context.Context, repeats int, restart func()) error {
			dir, err := os.MkdirTemp("", "remeanflow-bench")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			job := coupling.Job{
				Teacher: m, Dir: dir, Count: (repeats + 1) * b.Batch,
				Solver: sample.Adams, Steps: steps, Batch: b.Batch, Arithmetic: e.Arithmetic(),
				Progress: func(done, _ int) {
					if done <= b.Batch {
						restart()
					}
				},
			}
			_, err = coupling.Generate(ctx, e, job)
			return err
		},
	}, nil
}

// step is a whole one: loading the batch, the gradient and the update. The first must
// give a finite loss and a gradient, or in f16 one of the first ten, as the loss scale settles.
func (b *Bench) step(ctx context.Context, e *gpu.Engine, m *model.Model) (w workload, err error) {
	s, passes := train.Defaults(train.FlowMatching), 3.0
	if m.Student {
		s = train.Defaults(train.MeanFlow)
		passes += 1 / float64(s.IntervalEvery)
	}
	if m.MaxGuidance > 0 {
		passes += 2
	}
	s.Batch, s.Rate, s.Arithmetic = b.Batch, 1e-6, e.Arithmetic()
	t, err := train.New(ctx, e, m, images{m.Geometry, noise(m.Geometry.Len())}, s)
	if err != nil {
		return w, err
	}
	if e.Offline() {
		return workload{batch: s.Batch, plans: t.Plans(), close: t.Close}, nil
	}
	var metrics train.Metrics
	for err == nil && metrics.Step == metrics.Skipped && (metrics.Step == 0 || metrics.LossScale > 0 && metrics.Step < 10) {
		if err = t.Step(ctx); err == nil {
			metrics, err = t.Metrics(ctx)
		}
	}
	if err == nil && (metrics.Step == metrics.Skipped || !(metrics.GradientNorm > 0)) {
		err = fmt.Errorf("the step is wrong on this device: its loss is %g, and its gradient's length %g", metrics.Loss, metrics.GradientNorm)
	}
	if err != nil {
		t.Close()
		return w, err
	}
	return workload{batch: s.Batch, flops: passes * float64(s.Batch) * m.FLOPs(), plans: t.Plans(), time: repeating(e, t.Step), close: t.Close}, nil
}

// images is a source of one image.
type images struct {
	geometry model.Geometry
	x        []float32
}

func (images) Len() int                   { return 1 }
func (s images) Geometry() model.Geometry { return s.geometry }
func (images) Digest() string             { return "" }

func (s images) Example(_ int, _ uint64, x []float32) (int, error) {
	copy(x, s.x)
	return 0, nil
}

// decoding is one picture, which must be that of the plain algorithms to a level.
func (b *Bench) decoding(ctx context.Context, e *gpu.Engine) (w workload, err error) {
	v, d, err := b.autoencoder()
	if err != nil {
		return w, err
	}
	if e.Offline() {
		decoder, err := v.NewDecoder(ctx, e, d)
		return workload{batch: 1, plans: decoder.Plans(), close: decoder.Close}, err
	}
	x := noise(d.Geometry.Len())
	var pictures [2][]float32
	w.close = func() {}
	for i, engine := range []*gpu.Engine{e.Plain(), e} {
		w.close()
		decoder, err := v.NewDecoder(ctx, engine, d)
		if err != nil {
			return w, err
		}
		pixels, err := decoder.Decode(ctx, x)
		if err != nil {
			decoder.Close()
			return w, err
		}
		pictures[i] = model.Values(pixels)
		w = workload{batch: 1, plans: decoder.Plans(), time: repeating(e, decoder.Plans()[0].Run), close: decoder.Close}
	}
	for _, k := range w.plans[0].Kernels() {
		w.flops += k.FLOPs
	}
	if err = agree(pictures[1], pictures[0], 0.015); err != nil {
		w.close()
	}
	return w, err
}
