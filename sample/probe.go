package sample

import (
	"context"
	"errors"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
)

// ProbeSize is the number of images that solvers are tried on.
const ProbeSize = 32

// A Trial is what solvers are tried on: noise to take to images, or images to take
// to noise, with their labels. The zero value is [ProbeSize] draws that are kept for
// this purpose, so that a choice depends on no seed, count or batch.
type Trial struct {
	Noise, Images []float32
	Labels        []int
}

// A Probe measures solvers' errors on a trial, against a much finer solve.
type Probe struct {
	sampler   *Sampler
	trial     Trial
	reference []float32
}

// NewProbe compiles a model for a trial, in f32. Of the options' method, only the guidance
// counts. Close the probe after use.
func NewProbe(ctx context.Context, e *gpu.Engine, m *model.Model, o Options, trial Trial) (_ *Probe, err error) {
	if o, err = o.Resolve(m); err != nil {
		return nil, err
	}
	if trial.Labels == nil {
		for i := range ProbeSize { // spread over the classes
			trial.Labels = append(trial.Labels, i*len(m.Classes)/ProbeSize)
		}
	}
	o.Solver, o.Batch, o.Arithmetic = Auto, min(o.Batch, len(trial.Labels)), gpu.Arithmetic{Precision: gpu.Single}
	s, err := newSampler(ctx, e, m, o)
	if err != nil {
		return nil, err
	}
	if trial.Noise == nil && trial.Images == nil {
		if trial.Noise, err = s.drawFor(ctx, random.ProbeNoise, Noise{}, len(trial.Labels)); err != nil {
			s.Close()
			return nil, err
		}
	}
	return &Probe{sampler: s, trial: trial}, nil
}

// Close frees the probe's device memory.
func (p *Probe) Close() { p.sampler.Close() }

// Evaluations is what a solver costs for one image of the trial.
func (p *Probe) Evaluations(c Choice) int {
	method, d := p.sampler.options.With(c), p.sampler.model.Description
	if p.trial.Images != nil {
		return method.InverseEvaluations(d)
	}
	own, guiding := method.Evaluations(d)
	return own + guiding
}

func (p *Probe) solve(ctx context.Context, c Choice) ([]float32, error) {
	s := p.sampler
	if p.trial.Images != nil {
		return s.invert(ctx, s.options.With(c), p.trial.Images, p.trial.Labels)
	}
	return s.solveFrom(ctx, s.options.With(c).stages(s.model.Path), p.trial.Labels, p.trial.Noise, s.start())
}

// Refine solves the reference, with so many steps of [Adams].
func (p *Probe) Refine(ctx context.Context, steps int) (err error) {
	p.reference, err = p.solve(ctx, Choice{Solver: Adams, Steps: steps})
	return err
}

// Try measures a solver against the reference: the root mean square of the differences, in
// levels of an 8-bit pixel, which are 1/127.5 in a network's values. One that diverges has
// an infinite error.
func (p *Probe) Try(ctx context.Context, c Choice) (float64, error) {
	if p.reference == nil {
		return 0, errors.New("the probe has no reference yet")
	}
	x, err := p.solve(ctx, c)
	if errors.Is(err, errNotFinite) {
		return math.Inf(1), nil
	}
	var sum float64
	for i, v := range x {
		miss := float64(v) - float64(p.reference[i])
		sum += miss * miss
	}
	return 127.5 * math.Sqrt(sum/float64(len(p.reference))), err
}
