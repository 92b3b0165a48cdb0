package sample

import (
	"cmp"
	"fmt"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// Method is everything about sampling that changes the images. A zero field
// takes its default.
type Method struct {
	// Solver defaults to MeanFlow for a student, Euler for a rectified flow, and
	// Heun for a teacher.
	Solver Solver `json:"solver" toml:"solver"`
	// Steps defaults to 32 for a teacher, and otherwise 1. For Auto they are the
	// steps of Heun's method whose error is to be matched.
	Steps int `json:"steps,omitempty" toml:"steps"`
	// Tolerance is an error for Auto to match instead; see [Choice].
	Tolerance float64 `json:"tolerance,omitempty" toml:"tolerance"`
	// Guidance w replaces a teacher's u by u₀ + w·(u − u₀), where u₀ is the guide's
	// velocity, or without one the model's for the null class. A guided student takes
	// it as an input. The default, 1, is no guidance.
	Guidance float64 `json:"guidance" toml:"guidance"`
	// GuidanceInterval limits a teacher's guidance to a range of t.
	GuidanceInterval Interval `json:"guidance_interval,omitzero" toml:"guidance_interval"`
}

// Check reports what could not work with any model.
func (m Method) Check() error {
	err := cmp.Or(
		settings.OneOf("solver", cmp.Or(m.Solver, Heun), Auto, Heun, Euler, Adams, Exponential, MeanFlow),
		settings.InRange("steps", cmp.Or(m.Steps, 1), 1, 10_000),
		settings.InRange("tolerance", cmp.Or(m.Tolerance, 1), 0.001, 1000),
		settings.InRange("guidance", m.Guidance, 0, 100),
		m.GuidanceInterval.check())
	if err == nil && m.Tolerance != 0 && (m.Steps != 0 || cmp.Or(m.Solver, Auto) != Auto) {
		return settings.Errorf("tolerance chooses the solver and the steps, so give it without them")
	}
	return err
}

// With is the method with the solver and steps of a choice.
func (m Method) With(c Choice) Method {
	m.Solver, m.Steps, m.Tolerance = c.Solver, c.Steps, 0
	return m
}

// Evaluations counts the evaluations that take one image from noise to data: the
// model's, and those that guidance adds. The method must be resolved, and not Auto.
func (m Method) Evaluations(d model.Description) (own, guiding int) {
	for _, s := range m.stages(d.Path) {
		if own++; s.guided && !d.Student {
			guiding++
		}
	}
	return own, guiding
}

// InverseEvaluations counts those that take one image back to noise.
func (m Method) InverseEvaluations(d model.Description) int { return len(m.inverseStages(d.Path)) }

// Options configure a [Sampler].
type Options struct {
	Method
	// Guide is a weaker model to guide away from. It gets the same label
	// (autoguidance), unless it has no classes (classifier-free guidance).
	Guide *model.Model
	// Batch is the number of images on the device at once. It changes only the
	// speed. The default depends on the model's cost, and a batch that does not
	// fit is halved until it does.
	Batch int
	// Arithmetic is that of the network. An image that overflows in f16 is made again in f32.
	gpu.Arithmetic
}

// Resolve fills in the defaults for a model, and checks the result.
func (o Options) Resolve(m *model.Model) (Options, error) {
	if err := cmp.Or(o.Check(), o.Validate(), settings.InRange("batch", o.Batch, 0, 1<<20)); err != nil {
		return o, err
	}
	switch {
	case o.Tolerance != 0:
		o.Solver = Auto
	case m.Student && (o.Solver == "" || o.Solver == Auto || o.Solver == MeanFlow):
		o.Solver, o.Steps = MeanFlow, cmp.Or(o.Steps, 1)
	case m.Rectified && o.Solver == "":
		o.Solver, o.Steps = Euler, cmp.Or(o.Steps, 1)
	default:
		o.Solver, o.Steps = cmp.Or(o.Solver, Heun), cmp.Or(o.Steps, 32)
	}
	// A power of two divides a shard of pairs.
	o.Batch = cmp.Or(o.Batch, 1<<int(min(max(math.Log2(1.6e13/m.FLOPs()), 0), 10)))

	switch {
	case o.Solver == MeanFlow && !m.Student:
		return o, settings.Errorf("the meanflow solver needs a student, and this model is a teacher; use auto or heun")
	case o.Solver == Exponential && !m.Path.InSigma():
		return o, settings.Errorf("the exponential solver is for models that step in σ, as EDM2 does; use auto or adams")
	}
	if o.Guidance = cmp.Or(o.Guidance, 1); o.Guidance == 1 {
		o.Guide, o.GuidanceInterval = nil, Interval{}
		return o, nil
	}
	return o, o.checkGuidance(m)
}

func (o Options) checkGuidance(m *model.Model) error {
	switch {
	case m.Student && m.MaxGuidance == 0:
		return settings.Errorf("this student was not trained with guidance; distill --guidance adds that")
	case m.Student && (o.Guide != nil || !o.GuidanceInterval.all()):
		return settings.Errorf("a student has learned its guidance, and takes no guide and no interval")
	case m.Student:
		return settings.InRange("this student's guidance", o.Guidance, 1, m.MaxGuidance)
	case o.Guide == nil && (len(m.Classes) == 0 || !m.NullClass):
		return settings.Errorf("this model has not learned a null class, so guidance needs a --guide model")
	case o.Guide == nil:
	case o.Guide.Geometry != m.Geometry || o.Guide.Encoding.Kind != m.Encoding.Kind:
		return fmt.Errorf("the guide is for %s of %v, and the model for %s of %v", o.Guide.Encoding.Kind, o.Guide.Geometry, m.Encoding.Kind, m.Geometry)
	case len(o.Guide.Classes) != 0 && len(o.Guide.Classes) != len(m.Classes):
		return fmt.Errorf("the guide has %d classes, and the model has %d", len(o.Guide.Classes), len(m.Classes))
	}
	return nil
}
