package recipe

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
)

// Progress is how far a stage has come.
type Progress struct {
	Stage       string // download, decode, pretrain, couple, distill, guided or guided-BRANCH
	Done, Total int
	Metrics     train.Metrics // the latest, in a training stage
}

// A Runner runs a recipe's stages. Each resumes what it finds in its folder, and
// does nothing if that is finished.
type Runner struct {
	Engine *gpu.Engine
	Recipe Recipe
	// Ranks, if set, all run the same stages, and share the work.
	Ranks    *ranks.Group
	Progress func(Progress) // may be nil
	// Note, if set, is told of choices, assumptions, repairs and the like, a line at a time.
	Note func(string)
}

// Run runs every stage in one folder, and returns the students' paths: the main
// one, and then the branches. Pretraining is left out if the recipe names a teacher.
// Every file is opened and checked before any stage begins.
func (r Runner) Run(ctx context.Context, dir string) (students []string, err error) {
	s, err := r.begin(ctx, r.Recipe.Teacher)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.preflight(ctx, dir); err != nil {
		return nil, err
	}
	if err := r.Ranks.Wait(); err != nil { // nobody writes while another is checking
		return nil, err
	}
	if r.Recipe.Teacher == "" {
		teacher, err := s.pretrain(ctx, dir)
		if err != nil {
			return nil, err
		}
		if err := s.openTeacher(ctx, teacher); err != nil {
			return nil, err
		}
	}
	pairs := filepath.Join(dir, PairsDir)
	if r.Recipe.Distill.Method.paired() {
		if _, err := s.couple(ctx, pairs, coupling.Share{}); err != nil {
			return nil, err
		}
	}
	return s.distill(ctx, pairs, dir)
}

// preflight finds whatever would stop a later stage of a run.
func (s *session) preflight(ctx context.Context, dir string) error {
	if err := s.Recipe.checkExtension(ctx, dir); err != nil {
		return err
	}
	pairs := filepath.Join(dir, PairsDir)
	if s.Recipe.Teacher == "" { // what the teacher will be, as far as the checks go
		defer func(before bool) { s.teacher.NullClass = before }(s.teacher.NullClass)
		s.teacher.NullClass, pairs = s.teacher.NullClass || s.Recipe.Pretrain.LabelDrop > 0, ""
	}
	if s.Recipe.Distill.Method.paired() {
		job, err := s.pairsJob(ctx, pairs)
		if err == nil {
			_, err = job.Check(ctx)
		}
		if err != nil {
			return err
		}
	}
	return s.checkDistill(ctx, dir)
}

// Pretrain trains a teacher on the recipe's data, and returns its path.
func (r Runner) Pretrain(ctx context.Context, dir string) (teacher string, err error) {
	s, err := r.begin(ctx, "")
	if err != nil {
		return "", err
	}
	defer s.close()
	return s.pretrain(ctx, dir)
}

func (s *session) pretrain(ctx context.Context, dir string) (teacher string, err error) {
	return s.train(ctx, "pretrain", train.Job{Model: s.teacher, Source: s.set, Settings: s.Recipe.Pretrain, Dir: dir, Name: teacherName})
}

func (s *session) train(ctx context.Context, stage string, job train.Job) (path string, err error) {
	// The recipe is recorded at the first report, when the stage has accepted it.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	record := sync.OnceFunc(func() {
		if err := s.Recipe.record(job.Dir, job.Name); err != nil {
			fail(err)
		}
	})
	job.Seed, job.SaveEvery, job.SaveSteps, job.Ranks, job.Note = s.Recipe.Seed, s.saveEvery(), s.Recipe.SaveSteps, s.Ranks, s.Note
	job.Arithmetic = s.Recipe.Arithmetic
	job.Progress = func(step int, latest train.Metrics) {
		record()
		s.report(Progress{Stage: stage, Done: step, Total: job.Steps, Metrics: latest})
	}
	if times := s.Recipe.Eval.Times; times > 0 {
		job.InspectEvery = max((job.Steps+times-1)/times, 100)
		job.Inspect = func(ctx context.Context, step int, m *model.Model) error { return s.inspect(ctx, job, step, m) }
	}
	return job.ModelPath(), train.Run(ctx, s.Engine, job)
}

func (r Runner) saveEvery() time.Duration {
	return time.Duration(r.Recipe.SaveEvery * float64(time.Second))
}

func (r Runner) report(p Progress) {
	if r.Progress != nil {
		r.Progress(p)
	}
}

func (r Runner) note(format string, args ...any) {
	if r.Note != nil {
		r.Note(fmt.Sprintf(format, args...))
	}
}
