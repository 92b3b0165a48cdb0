// Package sample generates images: in many steps from a teacher, or in one from
// a student.
//
// Images are float32 [N,H,W,C] in the model's encoding. Each depends only on its
// noise and its label, never on the batch that it was made in.
package sample

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// A Sampler holds a model on a device. It is for one goroutine at a time.
type Sampler struct {
	model   *model.Model
	options Options
	stages  []stage

	work         *gpu.Arena
	keys, labels *gpu.Array // [B,4] and [B]
	coefficients *gpu.Array // the current stage
	state, probe *gpu.Array // [B,D]
	draw         map[random.Purpose]*gpu.Plan
	evaluate     *gpu.Plan
}

// New uploads a model and compiles its solver. Close the sampler after use.
func New(ctx context.Context, e *gpu.Engine, m *model.Model, o Options) (_ *Sampler, err error) {
	if o, err = o.Resolve(m); err != nil {
		return nil, err
	}
	s := &Sampler{model: m, options: o, stages: o.Solver.stages(m.Path, o.Steps), work: e.NewArena()}
	s.options.Batch, err = s.work.Fit(ctx, o.Batch, func(batch int) error { return s.compile(ctx, batch) })
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sampler) compile(ctx context.Context, batch int) (err error) {
	a, size := s.work, s.model.Geometry.Len()
	s.keys, s.labels, s.coefficients = a.Words(batch, 4), a.Words(batch), a.Floats(len(stage{}.coefficients()))
	s.state, s.probe = a.Floats(batch, size), a.Floats(batch, size)
	s.draw = map[random.Purpose]*gpu.Plan{}

	g := a.Engine().NewGraph()
	coefficient := func(i int) *gpu.Tensor { return g.Read(s.coefficients).Slice(0, i, 1) }
	r, t, scale, carry, advance, lead := coefficient(0), coefficient(1), coefficient(2), coefficient(3), coefficient(4), coefficient(5)
	z := g.Read(s.probe).Mul(scale)
	u := s.velocity(g, model.Input{
		Z: z.Reshape(s.model.Geometry.Batch(batch)...), Labels: g.Read(s.labels),
		R: r.Broadcast(batch, 1), T: t.Broadcast(batch, 1),
	})
	k := u.Reshape(batch, size).Mul(scale).Add(z.Mul(carry))
	x := g.Read(s.state).Add(k.Mul(advance))
	g.Write(s.state, x)
	g.Write(s.probe, x.Add(k.Mul(lead)))
	s.evaluate, err = a.Compile(ctx, g)
	return err
}

// velocity is the model's, with guidance if that is on.
func (s *Sampler) velocity(g *gpu.Graph, in model.Input) *gpu.Tensor {
	m, o := s.model, s.options
	w := m.Frozen(g)
	u := m.Velocity(w, in)
	if o.Guidance == 1 {
		return u
	}
	guide := m
	if o.Guide != nil {
		guide, w = o.Guide, o.Guide.Frozen(g)
	}
	if o.Guide == nil || len(guide.Classes) == 0 {
		in.Labels = g.Scalar(float64(len(guide.Classes))).Broadcast(in.Labels.Shape()...)
	}
	push := make([]float32, m.Geometry.Channels)
	for c := range min(cmp.Or(m.Path.GuidedChannels, len(push)), len(push)) {
		push[c] = float32(o.Guidance - 1)
	}
	return u.Add(u.Sub(guide.Velocity(w, in)).Mul(g.Table(push)))
}

// Close frees the sampler's device memory.
func (s *Sampler) Close() { s.work.Release() }

// Options are the options in force, with the defaults filled in.
func (s *Sampler) Options() Options { return s.options }

// Evaluations is the number of network evaluations that one image costs.
func (s *Sampler) Evaluations() int {
	if s.options.Guidance != 1 {
		return 2 * len(s.stages)
	}
	return len(s.stages)
}

// Noise names a run of images in the endless sequence that a seed defines.
type Noise struct {
	Seed  uint64
	First int // the index of the first image
	// Pairs selects the sequence that reflow pairs start from. It is apart from
	// the ordinary one, so that a student is never scored on its training noise.
	Pairs bool
}

// Generate makes an image for each label. A label is a class's number, or the
// number of classes for the null class; a model without classes takes zeros.
func (s *Sampler) Generate(ctx context.Context, noise Noise, labels []int) ([]float32, error) {
	purpose := random.SampleNoise
	if noise.Pairs {
		purpose = random.PairNoise
	}
	if s.draw[purpose] == nil {
		g := s.work.Engine().NewGraph()
		z := gpu.Normal(g.Read(s.keys), uint32(purpose), s.model.Geometry.Len()).Scale(s.stages[0].S)
		g.Write(s.state, z)
		g.Write(s.probe, z)
		var err error
		if s.draw[purpose], err = s.work.Compile(ctx, g); err != nil {
			return nil, err
		}
	}
	return s.solve(ctx, s.stages, labels, func(first int) error {
		var keys []uint32
		for row := range s.options.Batch {
			words := random.Key{Seed: noise.Seed, Index: uint64(noise.First + first + row)}.Words()
			keys = append(keys, words[:]...)
		}
		if err := s.keys.UploadWords(keys); err != nil {
			return err
		}
		return s.draw[purpose].Run(ctx)
	})
}

// Transform is like [Sampler.Generate], from given unit noise [N,H,W,C].
func (s *Sampler) Transform(ctx context.Context, noise []float32, labels []int) ([]float32, error) {
	return s.solveFrom(ctx, s.stages, labels, noise, float32(s.stages[0].S))
}

// Invert is the reverse of [Sampler.Transform]: it takes images to unit noise, by
// Heun's or Euler's method.
func (s *Sampler) Invert(ctx context.Context, images []float32, labels []int) ([]float32, error) {
	if s.options.Solver == MeanFlow {
		return nil, settings.Errorf("the meanflow solver runs only from noise to images")
	}
	noise, err := s.solveFrom(ctx, s.options.Solver.inverseStages(s.model.Path, s.options.Steps), labels, images, 1)
	for i := range noise {
		noise[i] /= float32(s.stages[0].S)
	}
	return noise, err
}

// solveFrom starts from a multiple of given values.
func (s *Sampler) solveFrom(ctx context.Context, stages []stage, labels []int, values []float32, scale float32) ([]float32, error) {
	size := s.model.Geometry.Len()
	if len(values) != len(labels)*size {
		return nil, fmt.Errorf("%d labels need %d values, not %d", len(labels), len(labels)*size, len(values))
	}
	return s.solve(ctx, stages, labels, func(first int) error {
		x := make([]float32, s.options.Batch*size)
		for i := range copy(x, values[first*size:]) {
			x[i] *= scale
		}
		return errors.Join(s.state.Upload(x), s.probe.Upload(x))
	})
}

// solve works through the labels a batch at a time. begin puts a batch's noise
// in the state and the probe.
func (s *Sampler) solve(ctx context.Context, stages []stage, labels []int, begin func(first int) error) ([]float32, error) {
	for _, label := range labels {
		if err := settings.InRange("a label", label, 0, len(s.model.Classes)); err != nil {
			return nil, err
		}
	}
	size := s.model.Geometry.Len()
	images := make([]float32, 0, len(labels)*size)
	for batch := range slices.Chunk(labels, s.options.Batch) {
		words := make([]uint32, s.options.Batch)
		for i, label := range batch {
			words[i] = uint32(label)
		}
		if err := errors.Join(s.labels.UploadWords(words), begin(len(images)/size)); err != nil {
			return nil, err
		}
		for _, st := range stages {
			if err := s.coefficients.Upload(st.coefficients()); err != nil {
				return nil, err
			}
			if err := s.evaluate.Run(ctx); err != nil {
				return nil, err
			}
		}
		x, err := s.state.Download(ctx)
		if err != nil {
			return nil, err
		}
		x = x[:len(batch)*size]
		if !model.Finite(x) {
			return nil, errors.New("the images are not finite: the model's weights, or the given noise, are damaged")
		}
		images = append(images, x...)
	}
	return images, nil
}

// Cycle labels count images from the first on with each class in turn.
func Cycle(m *model.Model, first, count int) []int {
	labels := make([]int, count)
	for i := range labels {
		labels[i] = (first + i) % max(len(m.Classes), 1)
	}
	return labels
}
