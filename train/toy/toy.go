// Package toy is the paper's figure 2: three ways to a one-step model on an equal
// budget, between two mixtures of two Gaussians in the plane.
package toy

import (
	"cmp"
	"context"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/train"
)

// An Experiment is the settings of one comparison.
type Experiment struct {
	// Steps is each method's budget. Those with a teacher spend half on it.
	Steps, Batch int
	// Ratio is the weight of the target's lower mode, where the upper one's is 1.
	Ratio float64
	Seed  uint64
	// Progress, if set, is called after each training step.
	Progress func(stage string, done, total int)
}

// Quick takes minutes without a GPU.
func Quick() Experiment { return Experiment{Steps: 6000, Batch: 256, Ratio: 1} }

// Paper is the budget of the paper's section 4.
func Paper() Experiment { return Experiment{Steps: 20_000, Batch: 1024, Ratio: 1} }

// Check reports the first setting that cannot work.
func (x Experiment) Check() error {
	return cmp.Or(
		settings.InRange("steps", x.Steps, 2, 100_000_000),
		settings.InRange("batch", x.Batch, 1, 65536),
		settings.InRange("ratio", x.Ratio, 0.01, 100))
}

const (
	trainingPoints = 1 << 15
	// Samples is the number of points behind each score.
	Samples = 20_000
	// Flows are followed in so many Euler steps. They are stiff where paths meet.
	flowSteps = 100
)

// A Result is how well one method does.
type Result struct {
	Name        string `json:"name"`
	Evaluations int    `json:"evaluations"`
	// Outliers is the share of samples over four deviations from both of the target's means.
	Outliers float64 `json:"outliers"`
	// Distance is the sliced 1-Wasserstein distance to the target.
	Distance float64 `json:"distance"`

	// paths are some samples' states [N,2], from the source on.
	paths [][]float32
}

// An Outcome is the results: of fresh draws from the target, of the 1-rectified and the
// 2-rectified flow in many steps, and of the three one-step models.
type Outcome struct {
	Results []Result `json:"results"`
	target  []float32
}

// Run trains and scores every method.
func (x Experiment) Run(ctx context.Context, e *gpu.Engine) (o Outcome, err error) {
	if err := x.Check(); err != nil {
		return o, err
	}
	r := &runner{Experiment: x, engine: e, target: mixture(3, x.Ratio)}
	defer r.close()
	flow, rectified, meanFlow, reMeanFlow, err := r.models(ctx)
	if err != nil {
		return o, err
	}
	o.target = draw(r.target, x.Seed, 1, Samples)
	many := sample.Method{Solver: sample.Euler, Steps: flowSteps}
	for _, way := range []struct {
		name   string
		model  *model.Model
		method sample.Method
	}{
		{"1-rectified flow", flow, many},
		{"2-rectified flow", rectified, many},
		{"2-rectified flow", rectified, sample.Method{}},
		{"MeanFlow", meanFlow, sample.Method{}},
		{"Re-MeanFlow", reMeanFlow, sample.Method{}},
	} {
		s, err := sample.New(ctx, e, way.model, sample.Options{Method: way.method})
		if err != nil {
			return o, err
		}
		result, err := r.judge(ctx, s, o.target)
		if s.Close(); err != nil {
			return o, err
		}
		result.Name = way.name
		o.Results = append(o.Results, result)
	}
	fresh := draw(r.target, x.Seed, 2, Samples)
	o.Results = slices.Insert(o.Results, 0, Result{
		Name: "The target itself", Outliers: outliers(fresh, r.target), Distance: slicedDistance(fresh, o.target),
		paths: [][]float32{o.Results[0].paths[0], fresh},
	})
	return o, nil
}

type runner struct {
	Experiment
	engine   *gpu.Engine
	target   model.Prior
	trainers []*train.Trainer // which hold the models' weights
}

func (r *runner) close() {
	for _, t := range r.trainers {
		t.Close()
	}
}

func (r *runner) models(ctx context.Context) (flow, rectified, meanFlow, reMeanFlow *model.Model, err error) {
	fresh, err := model.New(mlp.Network{Width: 64, Depth: 3, Direct: true},
		model.Description{Geometry: plane(), Encoding: model.Pixels(), Path: model.Path{Start: 1}, Prior: mixture(-3, 1)}, r.Seed)
	// Each of these does nothing after an error.
	fit := func(stage string, m *model.Model, source train.Source, objective train.Objective, steps int) (trained *model.Model) {
		if err == nil && objective == train.MeanFlow {
			m, err = m.NewStudent(r.Seed)
		}
		if err == nil {
			trained, err = r.train(ctx, stage, m, source, objective, steps)
		}
		return trained
	}
	data, reflow := points(draw(r.target, r.Seed, 0, trainingPoints)), pairs{seed: r.Seed}
	if flow = fit("flow", fresh, data, train.FlowMatching, r.Steps/2); err == nil {
		reflow.points, err = r.couple(ctx, flow)
	}
	rectified = fit("rectified", flow, reflow, train.FlowMatching, r.Steps/2)
	reMeanFlow = fit("remeanflow", flow, reflow, train.MeanFlow, r.Steps/2)
	meanFlow = fit("meanflow", fresh, data, train.MeanFlow, r.Steps)
	return flow, rectified, meanFlow, reMeanFlow, err
}

func (r *runner) train(ctx context.Context, stage string, m *model.Model, source train.Source, objective train.Objective, steps int) (*model.Model, error) {
	s := train.Defaults(objective)
	s.Steps, s.Batch, s.Rate, s.LabelDrop, s.Seed = steps, r.Batch, 1e-3, 0, r.Seed
	s.LossPower = 0 // in two dimensions, any other would learn a median velocity, not the mean
	t, err := train.New(ctx, r.engine, m, source, s)
	if err != nil {
		return nil, err
	}
	r.trainers = append(r.trainers, t)
	for step := range steps {
		if err := t.Step(ctx); err != nil {
			return nil, err
		}
		if r.Progress != nil {
			r.Progress(stage, step+1, steps)
		}
	}
	return t.Model(ctx), nil
}

func (r *runner) couple(ctx context.Context, flow *model.Model) (points, error) {
	s, err := sample.New(ctx, r.engine, flow, sample.Options{Solver: sample.Euler, Steps: flowSteps})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Generate(ctx, sample.Noise{Seed: r.Seed, Pairs: true}, make([]int, trainingPoints))
}

func (r *runner) judge(ctx context.Context, s *sample.Sampler, target []float32) (Result, error) {
	noise := sample.Noise{Seed: r.Seed}
	x, err := s.Generate(ctx, noise, make([]int, Samples))
	if err != nil {
		return Result{}, err
	}
	z, err := s.Draw(ctx, noise, drawn)
	if err != nil {
		return Result{}, err
	}
	states, err := s.Trace(ctx, z, make([]int, drawn))
	return Result{
		Evaluations: s.Evaluations(), Outliers: outliers(x, r.target), Distance: slicedDistance(x, target),
		paths: slices.Insert(states, 0, z),
	}, err
}
