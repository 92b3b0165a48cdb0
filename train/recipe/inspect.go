package recipe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/eval"
	"github.com/remeanflow/remeanflow/train/report"
)

// Eval is the settings of the grids and scores during training. They never change the weights.
type Eval struct {
	// Times is how often in each stage.
	Times int `toml:"times"`
	// Count is the samples behind a score. It defaults to a hundredth of the first stage's
	// images, from 64 to 5,000.
	Count int `toml:"count"`
	// Reference is images or statistics. It defaults to some of the data.
	Reference string `toml:"reference"`
	// Inception is FID's weights. Without them, scores are pixel distances.
	Inception string `toml:"inception"`
}

func (e Eval) check() error {
	return cmp.Or(settings.InRange("times", e.Times, 0, 10_000), settings.InRange("count", cmp.Or(e.Count, 2), 2, 10_000_000))
}

func (r Recipe) scoredSamples() int {
	return cmp.Or(r.Eval.Count, min(max(r.Distill.Steps*r.Distill.Batch/100, 64), 5000))
}

// teacherSteps of Adams are near enough to the teacher's flow to judge it by.
const teacherSteps = 16

// openReference returns nil if there is nothing to score against, or no way to make pictures.
func (s *session) openReference(ctx context.Context) (*eval.Reference, error) {
	e := s.Recipe.Eval
	if e.Times == 0 || e.Reference == "" && s.Recipe.Data == "" {
		return nil, nil
	}
	v, err := s.openVAE(ctx)
	if err != nil {
		return nil, err
	}
	size, unfit := vae.PicturesOf(s.teacher.Description, v)
	if unfit != nil && e.Reference == "" {
		return nil, nil
	} else if unfit != nil {
		return nil, unfit
	}
	return keep(s, &s.reference, func() (*eval.Reference, error) {
		o := eval.Options{Engine: s.Engine, Note: s.Note}
		if e.Inception != "" {
			if _, err := keep(s, &o.Inception, func() (*inception.Network, error) { return s.loader().Inception(ctx, e.Inception) }); err != nil {
				return nil, err
			}
		}
		if e.Reference != "" {
			path, err := s.loader().Path(ctx, e.Reference)
			if err != nil {
				return nil, err
			}
			r, err := o.Open(ctx, path, size.Size())
			if err == nil {
				err = r.TakesPictures()
			}
			return r, err
		}
		set, err := s.openSet(ctx, &s.teacher.Description)
		if err != nil || set.Len() < 2 {
			return nil, err
		}
		if set.Encoding.Latent() { // each must be decoded
			return o.Of(ctx, set, v, s.Recipe.scoredSamples())
		}
		return o.Of(ctx, set, nil, 10_000)
	})
}

// inspect draws and scores a job's model as it stands, and brings the report up to date.
// Memory that is too short for that does not stop the training.
func (s *session) inspect(ctx context.Context, job train.Job, step int, m *model.Model) error {
	var err error
	if job.Name == teacherName {
		_, err = s.look(ctx, job.Dir, report.Score{Stage: teacherName, Step: step, Evaluations: teacherSteps}, m, nil)
	} else {
		err = s.inspectStudent(ctx, job, step, m)
	}
	if errors.Is(err, gpu.ErrTooLarge) {
		s.note("leaving out the samples and scores: %v", err)
	} else if err != nil {
		return err
	}
	return s.writeReport(job.Dir)
}

func (s *session) inspectStudent(ctx context.Context, job train.Job, step int, m *model.Model) error {
	reference, err := s.openReference(ctx)
	if err != nil {
		return err
	}
	before, err := report.ReadScores(job.Dir)
	if err != nil {
		return err
	}
	if !s.teacherSeen && !slices.ContainsFunc(before, func(old report.Score) bool { return old.Stage == teacherName }) {
		s.teacherSeen = true
		if _, err := s.look(ctx, job.Dir, report.Score{Stage: teacherName, Step: s.teacher.Origin.Steps, Evaluations: teacherSteps}, s.teacher, reference); err != nil {
			return err
		}
	}
	one, err := s.look(ctx, job.Dir, report.Score{Stage: job.Stage, Step: step, Evaluations: 1}, m, reference)
	if err != nil || reference == nil {
		return err
	}
	if !slices.ContainsFunc(before, func(old report.Score) bool {
		return old.Stage == one.Stage && old.Evaluations == 1 && old.Step < step && old.Measure == one.Measure && old.Distance <= one.Distance
	}) {
		if err := m.Save(bestPath(job.Dir, job.Name)); err != nil {
			return err
		}
	}
	_, err = s.look(ctx, job.Dir, report.Score{Stage: job.Stage, Step: step, Evaluations: 2}, m, reference)
	return err
}

// look samples a model in a score's number of evaluations. It saves a grid, except of two
// steps, and records the score if there is a reference.
func (s *session) look(ctx context.Context, dir string, score report.Score, m *model.Model, reference *eval.Reference) (report.Score, error) {
	v, err := s.openVAE(ctx)
	if err != nil {
		return score, err
	}
	size, unfit := vae.PicturesOf(m.Description, v)
	if unfit != nil {
		s.note("there will be no samples or scores: %v", unfit)
		return score, nil
	}
	columns := min(max(640/size.Width, 3), 10)
	if n := len(m.Classes); n > 1 && n <= columns { // each class gets columns of its own
		columns -= columns % n
	}
	samples := eval.Samples{Model: m, Options: sample.Options{Method: sample.Method{Steps: score.Evaluations}}, VAE: v, Count: columns * min(columns, 6)}
	if score.Stage == teacherName {
		samples.Options.Solver = sample.Adams
	}
	var shown []model.Picture
	if reference == nil {
		for p, err := range (eval.Options{Engine: s.Engine}).Generate(ctx, samples) {
			if shown = append(shown, p); err != nil {
				return score, err
			}
		}
	} else {
		gridded := samples.Count
		samples.Count = s.Recipe.scoredSamples()
		r, err := reference.Distance(ctx, reference.Generate(ctx, samples), samples.Count)
		if err != nil {
			return score, err
		}
		if score.Count, score.Measure, score.Distance = r.Count, "pixel_distance", *cmp.Or(r.FID, r.PixelDistance); r.FID != nil {
			score.Measure = "fid"
		}
		if err := report.AddScore(dir, score); err != nil {
			return score, err
		}
		shown = r.First[:min(len(r.First), gridded)]
	}
	if score.Evaluations == 2 {
		return score, nil
	}
	return score, picture.Save(report.GridPath(dir, score.Stage, score.Step), eval.Grid(shown, columns))
}
