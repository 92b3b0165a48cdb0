package sample

import (
	"cmp"
	"fmt"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// Method is everything about sampling that changes the images. A zero field
// takes its default.
type Method struct {
	// Solver defaults to MeanFlow for a student, and Heun for a teacher.
	Solver Solver `json:"solver" toml:"solver"`
	// Steps defaults to 1 for MeanFlow, and otherwise 32.
	Steps int `json:"steps" toml:"steps"`
	// Guidance w replaces u by u₀ + w·(u − u₀), where u₀ is the guide's velocity,
	// or without one the model's for the null class. The default, 1, is no guidance.
	Guidance float64 `json:"guidance" toml:"guidance"`
}

// Check reports what could not work with any model.
func (m Method) Check() error {
	return cmp.Or(
		settings.OneOf("solver", cmp.Or(m.Solver, Heun), Euler, Heun, MeanFlow),
		settings.InRange("steps", cmp.Or(m.Steps, 1), 1, 10_000),
		settings.InRange("guidance", m.Guidance, 0, 100))
}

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
}

// Resolve fills in the defaults for a model, and checks the result.
func (o Options) Resolve(m *model.Model) (Options, error) {
	if err := cmp.Or(o.Check(), settings.InRange("batch", o.Batch, 0, 1<<20)); err != nil {
		return o, err
	}
	if m.Student {
		o.Solver = cmp.Or(o.Solver, MeanFlow)
	}
	if o.Solver = cmp.Or(o.Solver, Heun); o.Solver == MeanFlow {
		o.Steps = cmp.Or(o.Steps, 1)
	}
	o.Steps, o.Guidance = cmp.Or(o.Steps, 32), cmp.Or(o.Guidance, 1)
	o.Batch = cmp.Or(o.Batch, int(min(max(4e12/m.FLOPs(), 1), 1024)))

	switch {
	case o.Solver == MeanFlow && !m.Student:
		return o, settings.Errorf("the meanflow solver needs a student, and this model is a teacher; use heun or euler")
	case o.Guidance == 1:
		o.Guide = nil
	case m.Student:
		return o, settings.Errorf("this student was not trained with guidance")
	case o.Guide == nil && (len(m.Classes) == 0 || !m.NullClass):
		return o, settings.Errorf("this model has not learned a null class, so guidance needs a --guide model")
	case o.Guide == nil:
	case o.Guide.Geometry != m.Geometry || o.Guide.Encoding.Kind != m.Encoding.Kind:
		return o, fmt.Errorf("the guide is for %s of %v, and the model for %s of %v", o.Guide.Encoding.Kind, o.Guide.Geometry, m.Encoding.Kind, m.Geometry)
	case len(o.Guide.Classes) != 0 && len(o.Guide.Classes) != len(m.Classes):
		return o, fmt.Errorf("the guide has %d classes, and the model has %d", len(o.Guide.Classes), len(m.Classes))
	}
	return o, nil
}
