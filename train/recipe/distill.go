package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
)

// A Method is a way to a one-step model. All start from the teacher's weights.
type Method string

// The paper's method, and its three baselines.
const (
	// ReMeanFlow is MeanFlow on pairs.
	ReMeanFlow Method = "remeanflow"
	// Rectified is the 2-rectified flow: flow matching on pairs.
	Rectified Method = "rectified"
	// MeanFlow is MeanFlow on the data, with independent noise.
	MeanFlow Method = "meanflow"
	// Distilled is like MeanFlow, with the teacher's velocity in place of z − x.
	Distilled Method = "distilled"
)

func (m Method) paired() bool { return m == ReMeanFlow || m == Rectified }

// Distill is the settings of the student's first stage. The guided stages take
// theirs from it too.
type Distill struct {
	Method Method `toml:"method"`
	// DropLongest is the share of the pairs to leave out; see [coupling.Store.DropLongest].
	DropLongest float64 `toml:"drop_longest"`
	// From is a finished first stage, for the guided ones to start from.
	From string `toml:"from"`
	train.Settings
}

func (d Distill) check() error {
	return cmp.Or(
		settings.OneOf("method", d.Method, ReMeanFlow, Rectified, MeanFlow, Distilled),
		settings.InRange("drop_longest", d.DropLongest, 0, 0.99),
		d.Check())
}

// start is the first stage's model and settings. The model reads the teacher's weights.
func (d Distill) start(teacher *model.Model, seed uint64) (*model.Model, train.Settings, error) {
	if d.Method == Rectified {
		d.Objective = train.FlowMatching
		return teacher, d.Settings, nil
	}
	student, err := teacher.NewStudent(seed)
	return student, d.Settings, err
}

// Distill trains a teacher's students, and returns their paths as [Runner.Run] does.
// The pairs may be given by their run folder; methods that train on the data take none.
func (r Runner) Distill(ctx context.Context, teacher, pairs, dir string) (students []string, err error) {
	s, err := r.begin(ctx, teacher)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.checkDistill(ctx, dir); err != nil {
		return nil, err
	}
	return s.distill(ctx, pairs, dir)
}

// checkDistill finds what would stop any of the student's stages, except in the pairs.
func (s *session) checkDistill(ctx context.Context, dir string) error {
	d := s.Recipe.Distill
	if !d.Method.paired() {
		if _, err := s.openImages(ctx, fmt.Sprintf("the method %s needs", d.Method)); err != nil {
			return err
		}
	}
	if len(s.Recipe.guidedStages()) > 0 && len(s.teacher.Classes) == 0 {
		return errors.New("a guided stage needs classes, and this teacher has none")
	}
	if s.Ranks.Leads() { // only it scores
		if _, err := s.openReference(ctx); err != nil {
			return err
		}
	}
	if _, err := s.openVAE(ctx); err != nil {
		return err
	}
	if d.From == "" {
		return s.Recipe.checkFirstStage(dir)
	}
	first, err := s.openFirstStage(ctx, d.From)
	if err == nil {
		first.Close()
	}
	return err
}

func (s *session) distill(ctx context.Context, pairs, dir string) (students []string, err error) {
	source, err := s.openSource(ctx, pairs)
	if err != nil {
		return nil, err
	}
	first := s.Recipe.Distill.From
	if first == "" {
		if first, err = s.firstStage(ctx, source, dir); err != nil {
			return nil, err
		}
		if s.Recipe.Guided.off() {
			students = append(students, first)
		} else {
			if first = filepath.Join(dir, load.UnguidedFile); s.Ranks.Leads() {
				err = makeWayForGuided(dir)
			}
			if err != nil {
				return nil, err
			}
		}
		if err := s.Ranks.Wait(); err != nil {
			return nil, err
		}
	}
	for _, stage := range s.Recipe.guidedStages() {
		student, err := s.guidedStage(ctx, stage, first, source, dir)
		if err != nil {
			return nil, err
		}
		students = append(students, student)
	}
	return students, nil
}

// openSource opens what the students learn from.
func (s *session) openSource(ctx context.Context, pairs string) (train.Source, error) {
	switch d := s.Recipe.Distill; {
	case d.Method == MeanFlow:
		return s.view, nil
	case d.Method == Distilled:
		return train.Marginal{Source: s.view, Teacher: s.teacher}, nil
	case pairs == "":
		return nil, settings.Errorf("the method %s needs --couplings", d.Method)
	}
	pairs = PairsIn(pairs)
	manifest, err := coupling.ReadManifest(pairs)
	if err == nil {
		err = manifest.CheckTeacher(ctx, pairs, s.teacher)
	}
	if err != nil {
		return nil, err
	}
	store, err := coupling.Open(ctx, pairs)
	if err != nil {
		return nil, err
	}
	s.store, s.closers = store, append(s.closers, store.Close)

	c, synthetic, inverted := &s.Recipe.Couple, manifest.Series[coupling.Synthetic], manifest.Series[coupling.Real]
	if synthetic.Count+inverted.Count > 0 { // for the record
		c.Count, c.Real, c.Method = synthetic.Count, inverted.Count, cmp.Or(synthetic.Asked, inverted.Asked)
	}
	return store, store.DropLongest(s.Recipe.Distill.DropLongest)
}

func (s *session) firstStage(ctx context.Context, source train.Source, dir string) (path string, err error) {
	job := train.Job{Source: source, Dir: dir, Name: firstStageName(dir), Stage: studentName}
	if job.Model, job.Settings, err = s.Recipe.Distill.start(s.teacher, s.Recipe.Seed); err != nil {
		return "", err
	}
	if job.Model.Student && !begun(dir, job.Name) {
		if err := s.checkStart(ctx, job.Model); err != nil {
			return "", err
		}
	}
	return s.train(ctx, "distill", job)
}

// checkStart makes sure that a new student equals its teacher, as refitted: the
// student's one step must be the teacher's Euler step in t.
func (s *session) checkStart(ctx context.Context, student *model.Model) error {
	teacher, err := s.teacher.Refitted()
	if err != nil {
		return err
	}
	if student.RefitError > 0 {
		s.note("refitted the time embedding from ln σ to t, with a relative error of %.3f", student.RefitError)
	}
	inT := *teacher
	inT.Path.MinSigma = 0
	var images [2]blas32.Vector
	for i, m := range []*model.Model{&inT, student} {
		method := sample.Method{Solver: []sample.Solver{sample.Euler, sample.MeanFlow}[i], Steps: 1}
		sampler, err := sample.New(ctx, s.Engine, m, sample.Options{Method: method, Batch: 1})
		if err != nil {
			return err
		}
		x, err := sampler.Generate(ctx, sample.Noise{}, []int{0})
		if sampler.Close(); err != nil {
			return err
		}
		images[i] = blas32.Vector{N: len(x), Inc: 1, Data: x}
	}
	blas32.Axpy(-1, images[0], images[1])
	if gap, size := blas32.Nrm2(images[1]), max(blas32.Nrm2(images[0]), 1); gap > 1e-3*size {
		return fmt.Errorf("the new student differs from its teacher by %.2g, and should equal it; run remeanflow doctor", gap/size)
	}
	return nil
}
