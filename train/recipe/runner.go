package recipe

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/data"
)

// Progress is how far a stage has come.
type Progress struct {
	Stage       string // pretrain, couple or distill
	Done, Total int
	Metrics     train.Metrics // the latest, in a training stage
}

// A Runner runs a recipe's stages. Each resumes what it finds in its folder, and
// does nothing if that is finished.
type Runner struct {
	Engine   *gpu.Engine
	Recipe   Recipe
	Progress func(Progress) // may be nil
	// Note, if set, is told of assumptions, repairs and the like, a line at a time.
	Note func(string)
}

// Run runs every stage in one folder, and returns the student's path. Pretraining
// is left out if the recipe names a teacher.
func (r Runner) Run(ctx context.Context, dir string) (student string, err error) {
	if err := cmp.Or(r.Recipe.Check(), r.Recipe.checkExtension(dir)); err != nil {
		return "", err
	}
	teacher := r.Recipe.Teacher
	if teacher == "" {
		if teacher, err = r.Pretrain(ctx, dir); err != nil {
			return "", err
		}
	}
	pairs := filepath.Join(dir, PairsDir)
	if _, err := r.Couple(ctx, teacher, pairs); err != nil {
		return "", err
	}
	return r.Distill(ctx, teacher, pairs, dir)
}

// Pretrain trains a teacher on the recipe's data, and returns its path.
func (r Runner) Pretrain(ctx context.Context, dir string) (teacher string, err error) {
	if err := r.Recipe.Check(); err != nil {
		return "", err
	}
	if r.Recipe.Data == "" {
		return "", settings.Errorf("there is nothing to learn from: give --data, or a --teacher")
	}
	images, err := data.Open(r.Recipe.Data)
	if err != nil {
		return "", err
	}
	defer images.Close()
	m, err := r.Recipe.Network.Start(images, r.Recipe.Seed, r.loader())
	if err != nil {
		return "", err
	}
	defer m.Close()
	return r.train(ctx, "pretrain", train.Job{Model: m, Source: images, Settings: r.Recipe.Pretrain, Dir: dir, Name: teacherName})
}

// Couple makes a teacher's pairs in a folder.
func (r Runner) Couple(ctx context.Context, teacher, dir string) (coupling.Manifest, error) {
	if err := r.Recipe.Check(); err != nil {
		return coupling.Manifest{}, err
	}
	m, err := r.loader().Teacher(teacher)
	if err != nil {
		return coupling.Manifest{}, err
	}
	defer m.Close()
	c := r.Recipe.Couple
	options := sample.Options{Method: c.Method, Batch: c.Batch}
	if c.Guide != "" {
		if options.Guide, err = r.loader().Teacher(c.Guide); err != nil {
			return coupling.Manifest{}, err
		}
		defer options.Guide.Close()
	}
	return coupling.Generate(ctx, r.Engine, coupling.Job{
		Teacher: m, Dir: dir, Count: c.Count, Seed: r.Recipe.Seed,
		Options: options, SaveEvery: r.saveEvery(),
		Progress: func(p coupling.Progress) {
			r.report(Progress{Stage: "couple", Done: p.Done, Total: p.Total})
			if p.Damage != nil {
				r.note(p.Damage.Error() + "; making it again")
			}
		},
	})
}

// Distill trains a student of a teacher on its pairs, which may be given by their
// run folder, and returns the student's path.
func (r Runner) Distill(ctx context.Context, teacher, pairs, dir string) (student string, err error) {
	if err := r.Recipe.Check(); err != nil {
		return "", err
	}
	m, err := r.loader().Teacher(teacher)
	if err != nil {
		return "", err
	}
	defer m.Close()
	if inner := filepath.Join(pairs, PairsDir); disk.Exists(filepath.Join(inner, coupling.ManifestFile)) {
		pairs = inner
	}
	store, err := coupling.Open(ctx, pairs)
	if err != nil {
		return "", err
	}
	defer store.Close()
	if err := store.CheckTeacher(ctx, m); err != nil {
		return "", err
	}
	r.Recipe.Couple.Count, r.Recipe.Couple.Method = store.Len(), store.Manifest.Method // for the record
	start := m
	if r.Recipe.Distill.Objective == train.MeanFlow { // flow matching on pairs is plain reflow
		if start, err = m.NewStudent(r.Recipe.Seed); err != nil {
			return "", err
		}
		if start.RefitError > 0 {
			r.note(fmt.Sprintf("refitted the time embedding from ln σ to t, with a relative error of %.3f", start.RefitError))
		}
	}
	return r.train(ctx, "distill", train.Job{Model: start, Source: store, Settings: r.Recipe.Distill, Dir: dir, Name: studentName})
}

func (r Runner) train(ctx context.Context, stage string, job train.Job) (path string, err error) {
	// The recipe is recorded at the first report, when the stage has accepted it.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	record := sync.OnceFunc(func() {
		if err := r.Recipe.record(job.Dir, job.Name); err != nil {
			fail(err)
		}
	})
	job.Seed, job.SaveEvery = r.Recipe.Seed, r.saveEvery()
	job.Progress = func(step int, latest train.Metrics) {
		record()
		r.report(Progress{Stage: stage, Done: step, Total: job.Steps, Metrics: latest})
	}
	return job.ModelPath(), train.Run(ctx, r.Engine, job)
}

func (r Runner) saveEvery() time.Duration {
	return time.Duration(r.Recipe.SaveEvery * float64(time.Second))
}

func (r Runner) report(p Progress) {
	if r.Progress != nil {
		r.Progress(p)
	}
}

func (r Runner) loader() load.Options { return load.Options{Heads: r.Recipe.Heads, Note: r.Note} }

func (r Runner) note(text string) {
	if r.Note != nil {
		r.Note(text)
	}
}
