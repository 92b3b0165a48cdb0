// Package sample generates images: in many steps from a teacher, or in one from
// a student.
//
// Images are float32 [N,H,W,C] in the model's encoding. Each depends only on its
// noise and its label, never on the batch that it was made in, other than by rounding
// in half precision.
package sample

import (
	"context"
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// A Sampler holds a model on a device. It is for one goroutine at a time.
type Sampler struct {
	machine
	choice Choice
	stages []stage

	keys *gpu.Array // [B,4]
	draw map[random.Purpose]*gpu.Plan

	single *Sampler // see rescue
}

// New uploads a model and compiles its solver. It first chooses a solver for [Auto], and
// an arithmetic where that is automatic. Close the sampler after use.
func New(ctx context.Context, e *gpu.Engine, m *model.Model, o Options) (_ *Sampler, err error) {
	if o, err = o.Resolve(m); err != nil {
		return nil, err
	}
	if o.Arithmetic, _, err = o.Settle(ctx, e, m, max(o.Batch, leastTried)); err != nil {
		return nil, err
	}
	choice := Choice{Solver: o.Solver, Steps: o.Steps}
	if o.Solver == Auto {
		if choice, err = Choose(ctx, e, m, o, Trial{}); err != nil {
			return nil, err
		}
		o.Method = o.With(choice)
	}
	s, err := newSampler(ctx, e, m, o)
	if err == nil {
		s.choice, s.stages = choice, o.stages(m.Path)
	}
	return s, err
}

func newSampler(ctx context.Context, e *gpu.Engine, m *model.Model, o Options) (_ *Sampler, err error) {
	s := &Sampler{model: m, options: o, work: e.NewArena(), draw: map[random.Purpose]*gpu.Plan{}}
	s.options.Batch, err = s.work.Fit(ctx, o.Batch, func(batch int) error {
		s.keys = s.work.Words(batch, 4)
		return s.compile(ctx, batch)
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close frees the sampler's device memory.
func (s *Sampler) Close() {
	if s.work.Release(); s.single != nil {
		s.single.Close()
	}
}

// Options are the options in force, with the defaults filled in.
func (s *Sampler) Options() Options { return s.options }

// Choice is the solver in force, with its error if [Auto] chose it.
func (s *Sampler) Choice() Choice { return s.choice }

// Evaluations is the number of network evaluations that generating one image costs.
func (s *Sampler) Evaluations() int {
	own, guiding := s.options.Evaluations(s.model.Description)
	return own + guiding
}

// Plans are the plans of one unguided evaluation, in order, for profiling.
func (s *Sampler) Plans() []*gpu.Plan { return []*gpu.Plan{s.evaluate, s.update} }

// Noise names a run of images in the endless sequence that a seed defines.
type Noise struct {
	Seed  uint64
	First int // the index of the first image
	// Pairs selects the sequence that reflow pairs start from. It is apart from
	// the ordinary one, so that a student is never scored on its training noise.
	Pairs bool
}

func (n Noise) purpose() random.Purpose {
	if n.Pairs {
		return random.PairNoise
	}
	return random.SampleNoise
}

// Generate makes an image for each label. A label is a class's number, or the
// number of classes for the null class; a model without classes takes zeros.
func (s *Sampler) Generate(ctx context.Context, noise Noise, labels []int) ([]float32, error) {
	return s.solve(ctx, s.stages, labels, func(s *Sampler, first int) error {
		return s.begin(ctx, noise.purpose(), noise.Seed, noise.First+first)
	})
}

// Draw returns the noise [count,H,W,C] that [Sampler.Generate] starts from.
func (s *Sampler) Draw(ctx context.Context, noise Noise, count int) ([]float32, error) {
	return s.drawFor(ctx, noise.purpose(), noise, count)
}

func (s *Sampler) drawFor(ctx context.Context, purpose random.Purpose, noise Noise, count int) (z []float32, err error) {
	size := s.model.Geometry.Len()
	for len(z) < count*size {
		if err := s.begin(ctx, purpose, noise.Seed, noise.First+len(z)/size); err != nil {
			return nil, err
		}
		batch, err := s.u.Download(ctx)
		if err != nil {
			return nil, err
		}
		z = append(z, batch...)
	}
	return z[:count*size], nil
}

// start is the multiple of the noise that is a solve's first state.
func (s *Sampler) start() float32 {
	path := s.options.Solver.pathFor(s.model.Path)
	return float32(path.At(path.Start).S)
}

// begin draws a batch's noise into u, and starts a solve from it.
func (s *Sampler) begin(ctx context.Context, purpose random.Purpose, seed uint64, first int) (err error) {
	if s.draw[purpose] == nil {
		g := s.work.Engine().NewGraph()
		z := s.model.Prior.Draw(g.Read(s.keys), purpose, s.model.Geometry.Len())
		g.Write(s.u, z)
		g.Write(s.state, z.Scale(float64(s.start())))
		g.Write(s.probe, z.Scale(float64(s.start())))
		if s.draw[purpose], err = s.work.Compile(ctx, g); err != nil {
			return err
		}
	}
	var keys []uint32
	for row := range s.options.Batch {
		words := random.Key{Seed: seed, Index: uint64(first + row)}.Words()
		keys = append(keys, words[:]...)
	}
	if err := s.keys.UploadWords(keys); err != nil {
		return err
	}
	return s.draw[purpose].Run(ctx)
}

// Transform is like [Sampler.Generate], from given noise [N,H,W,C].
func (s *Sampler) Transform(ctx context.Context, noise []float32, labels []int) ([]float32, error) {
	return s.solveFrom(ctx, s.stages, labels, noise, s.start())
}

// Trace is like [Sampler.Transform] for at most one batch, and returns the solver's
// state after each evaluation.
func (s *Sampler) Trace(ctx context.Context, noise []float32, labels []int) (states [][]float32, err error) {
	if err := settings.InRange("the images to trace", len(labels), 1, s.options.Batch); err != nil {
		return nil, err
	}
	x, err := s.solveFrom(ctx, s.stages[:1], labels, noise, s.start())
	for states = append(states, x); err == nil && len(states) < len(s.stages); states = append(states, x) {
		x, err = s.run(ctx, s.stages[len(states):][:1], labels)
	}
	return states, err
}

// Invert is the reverse of [Sampler.Transform], without guidance: it takes images
// to noise.
func (s *Sampler) Invert(ctx context.Context, images []float32, labels []int) ([]float32, error) {
	return s.invert(ctx, s.options.Method, images, labels)
}

func (s *Sampler) invert(ctx context.Context, method Method, images []float32, labels []int) ([]float32, error) {
	if method.Solver == MeanFlow {
		return nil, settings.Errorf("the meanflow solver runs only from noise to images")
	}
	noise, err := s.solveFrom(ctx, method.inverseStages(s.model.Path), labels, images, 1)
	for i, start := 0, s.start(); i < len(noise); i++ {
		noise[i] /= start
	}
	return noise, err
}

// solveFrom starts from a multiple of given values.
func (s *Sampler) solveFrom(ctx context.Context, stages []stage, labels []int, values []float32, scale float32) ([]float32, error) {
	size := s.model.Geometry.Len()
	if len(values) != len(labels)*size {
		return nil, fmt.Errorf("%d labels need %d values, not %d", len(labels), len(labels)*size, len(values))
	}
	return s.solve(ctx, stages, labels, func(s *Sampler, first int) error {
		x := make([]float32, s.options.Batch*size)
		for i := range copy(x, values[first*size:]) {
			x[i] *= scale
		}
		return errors.Join(s.state.Upload(x), s.probe.Upload(x))
	})
}

// solve works through the labels a batch at a time. begin puts a batch's start
// in the state and the probe.
func (s *Sampler) solve(ctx context.Context, stages []stage, labels []int, begin func(s *Sampler, first int) error) ([]float32, error) {
	for _, label := range labels {
		if err := settings.InRange("a label", label, 0, len(s.model.Classes)); err != nil {
			return nil, err
		}
	}
	part := func(s *Sampler, first, count int) ([]float32, error) {
		if err := begin(s, first); err != nil {
			return nil, err
		}
		return s.run(ctx, stages, labels[first:][:count])
	}
	images := make([]float32, 0, len(labels)*s.model.Geometry.Len())
	for first := 0; first < len(labels); first += s.options.Batch {
		x, err := part(s, first, min(s.options.Batch, len(labels)-first))
		if errors.Is(err, errNotFinite) && s.options.Precision == gpu.Half {
			err = s.rescue(ctx, x, func(single *Sampler, row int) ([]float32, error) { return part(single, first+row, 1) })
		}
		if err != nil {
			return nil, err
		}
		images = append(images, x...)
	}
	return images, nil
}
