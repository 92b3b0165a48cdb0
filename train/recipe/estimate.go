package recipe

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/data"
)

// An Estimate is what a whole run would take on one device, from the beginning.
type Estimate struct {
	Stages []Stage
	// Solvers are the lines of [Couple.Describe].
	Solvers []string
	Cost    Cost
	// Obstacle is what would stop the run, such as a missing file, or nil.
	Obstacle error
}

// A Stage is one row of an [Estimate].
type Stage struct {
	Name, Work   string
	Seconds      float64
	Memory, Disk int // in bytes
}

const (
	// patience is the longest piece of work that is timed. Longer ones are scaled
	// from the time of one evaluation.
	patience = 10.0
	// assumedSteps stands in for a solver that cannot be chosen yet.
	assumedSteps = 20
)

// Estimate times a little of each stage of [Runner.Run], and writes only to the cache. It needs
// the teacher and the guide, or for pretraining the data.
func (r Runner) Estimate(ctx context.Context, dir string) (Estimate, error) {
	s, err := r.begin(ctx, r.Recipe.Teacher)
	if err != nil {
		return Estimate{}, err
	}
	defer s.close()
	e := estimator{session: s, unit: Unit{Forward: s.teacher.FLOPs() / 2}}
	s.dry = true
	if e.Obstacle = s.preflight(ctx, dir); errors.Is(e.Obstacle, data.ErrNotCached) {
		s.note("%v, so the estimate leaves that out, and has not checked it", e.Obstacle)
		e.Obstacle = nil
	}
	if err := e.timeEvaluation(ctx); err != nil {
		return Estimate{}, err
	}
	if r.Recipe.Teacher == "" {
		if err := e.training(ctx, "pretrain", s.teacher, r.Recipe.Pretrain); err != nil {
			return Estimate{}, err
		}
		s.teacher.NullClass = true
	}
	if r.Recipe.Distill.Method.paired() {
		if err := e.pairs(ctx, filepath.Join(dir, PairsDir)); err != nil {
			return Estimate{}, err
		}
	}
	err = e.students(ctx)
	e.Cost = r.Recipe.Cost(e.unit)
	return e.Estimate, err
}

type estimator struct {
	*session
	Estimate
	unit       Unit
	evaluation float64 // seconds for one image
	memory     int     // of a sampler
}

// measure is the seconds that some work takes, once its first run has compiled it.
func (e *estimator) measure(ctx context.Context, work func() error) (float64, error) {
	for runs := 1; ; runs *= 2 {
		start := time.Now()
		for range runs {
			if err := work(); err != nil {
				return 0, err
			}
		}
		if err := e.Engine.Wait(ctx); err != nil {
			return 0, err
		}
		if seconds := time.Since(start).Seconds(); seconds > 0.25 && runs > 1 || seconds > 3*patience {
			return seconds / float64(runs), nil
		}
	}
}

// arithmetic is the recipe's, but a precision is tried only once that is known to be quick.
// Until then it is the likelier outcome: f16 where there are tensor cores, and otherwise f32.
func (e *estimator) arithmetic() gpu.Arithmetic {
	a := e.Recipe.Arithmetic
	if a.Precision == gpu.Auto && (e.evaluation == 0 || 1000*e.evaluation > 6*patience) {
		a.Precision = gpu.Single
		if a.TensorCores == gpu.TensorCoresOn || a.TensorCores != gpu.TensorCoresOff && e.Engine.HasTensorCores() {
			a.Precision = gpu.Half
		}
	}
	return a
}

// timeEvaluation times one image, and then a full batch if that will be quick enough.
func (e *estimator) timeEvaluation(ctx context.Context) error {
	for _, batch := range []int{1, e.Recipe.Couple.Batch} {
		o := sample.Options{Solver: sample.Adams, Steps: 2, Batch: batch}
		o.Arithmetic = e.arithmetic()
		s, err := sample.New(ctx, e.Engine, e.teacher, o)
		if err != nil {
			return err
		}
		labels := make([]int, s.Options().Batch)
		images := float64(len(labels) * s.Evaluations())
		if e.memory = e.Engine.Device().Allocated(); e.evaluation*images < patience || e.teacher.FLOPs()*images < 1e11 {
			var seconds float64
			seconds, err = e.measure(ctx, func() error {
				_, err := s.Generate(ctx, sample.Noise{}, labels)
				return err
			})
			e.evaluation = seconds / images
		}
		if s.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (e *estimator) pairs(ctx context.Context, dir string) error {
	job, err := e.solverJob(ctx, dir)
	if err != nil {
		return err
	}
	if e.view != nil {
		job.Images = e.view
	}
	stored, _ := coupling.ReadManifest(dir) // there may be none yet
	planned := coupling.Manifest{Series: map[coupling.Kind]coupling.Series{}}
	for _, part := range []struct {
		kind   coupling.Kind
		count  int
		passes *float64
	}{{coupling.Synthetic, job.Count, &e.unit.Synthetic}, {coupling.Real, job.Real, &e.unit.Real}} {
		if part.count == 0 {
			continue
		}
		o, err := job.OptionsFor(part.kind)
		if err != nil {
			return err
		}
		series := stored.Series[part.kind]
		if series.Asked != o.Method {
			if series.Choice, err = e.choose(ctx, job, part.kind, o); err != nil {
				return err
			}
		}
		series.Count, series.Asked = part.count, o.Method
		planned.Series[part.kind] = series

		*part.passes = e.pairPasses(part.kind, series)
		stage := Stage{
			"couple", fmt.Sprint(part.count, " ", part.kind, " pairs"), float64(part.count) * *part.passes * e.evaluation,
			e.memory, coupling.Bytes(part.kind, part.count, e.teacher.Geometry),
		}
		if o.Guide != nil {
			stage.Memory += 4 * o.Guide.Size()
		}
		e.Stages = append(e.Stages, stage)
	}
	e.Solvers = e.Recipe.Couple.Describe(planned, e.teacher.Description)
	return nil
}

// choose is the solver that the run will use, where that can be found quickly.
func (e *estimator) choose(ctx context.Context, job coupling.Job, kind coupling.Kind, o sample.Options) (sample.Choice, error) {
	const evaluations = 400 * sample.ProbeSize // about what a choice costs
	var reason string
	switch {
	case o.Solver != sample.Auto:
		return sample.Choice{Solver: o.Solver, Steps: o.Steps}, nil
	case e.Recipe.Teacher == "":
		reason = "the teacher is not trained yet"
	case kind == coupling.Real && job.Images == nil:
		reason = "there is no data to try solvers on"
	case evaluations*e.evaluation > 12*patience:
		reason = "trying solvers would take over two minutes"
	default:
		return job.Choose(ctx, e.Engine, kind)
	}
	e.note("assuming %d steps for the %s pairs: %s", assumedSteps, kind, reason)
	return sample.Choice{Solver: sample.Adams, Steps: assumedSteps}, nil
}

func (e *estimator) students(ctx context.Context) error {
	student, settings, err := e.Recipe.Distill.start(e.teacher, 0)
	if err == nil && e.Recipe.Distill.From == "" {
		err = e.training(ctx, "distill", student, settings)
	}
	if err != nil {
		return err
	}
	for _, stage := range e.Recipe.guidedStages() {
		guided, err := student.NewGuided(stage.maxGuidance)
		if err != nil {
			return err
		}
		if err := e.training(ctx, "guided"+stage.suffix, guided, stage.Settings); err != nil {
			return err
		}
	}
	return nil
}

func (e *estimator) training(ctx context.Context, name string, m *model.Model, s train.Settings) error {
	var source train.Source = blank{m.Geometry}
	if m.Student && e.Recipe.Distill.Method == Distilled {
		source = train.Marginal{Source: source, Teacher: e.teacher}
	}
	s.Arithmetic = e.arithmetic()
	t, err := train.New(ctx, e.Engine, m, source, s)
	if err != nil {
		return err
	}
	defer t.Close()
	// The disk holds the model and its best, and two checkpoints of four times its size.
	stage := Stage{Name: name, Work: fmt.Sprintf("%d steps of %d", s.Steps, s.Batch), Memory: e.Engine.Device().Allocated(), Disk: 10 * 4 * m.Size()}
	step := e.evaluation * t.FLOPs() / e.teacher.FLOPs()
	if step < patience {
		step, err = e.measure(ctx, func() error { return t.Step(ctx) })
	}
	stage.Seconds = step * float64(s.Steps)
	e.Stages = append(e.Stages, stage)
	return err
}

// blank is a source of one grey image.
type blank struct{ geometry model.Geometry }

func (blank) Len() int                                    { return 1 }
func (b blank) Geometry() model.Geometry                  { return b.geometry }
func (blank) Example(int, uint64, []float32) (int, error) { return 0, nil }
func (blank) Digest() string                              { return "" }
