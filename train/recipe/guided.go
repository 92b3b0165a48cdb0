package recipe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/train"
)

// Guided is the settings of a second stage, which teaches a student to take the
// strength of guidance as an input. The rest are those of the first stage.
type Guided struct {
	// MaxGuidance is the greatest strength. At 0 or 1 there is no such stage.
	MaxGuidance float64 `toml:"max_guidance"`
	// Steps defaults to a quarter of the first stage's, and Rate to the same as its.
	Steps int     `toml:"steps"`
	Rate  float64 `toml:"rate"`
	// See [train.Settings].
	Omega    train.Omega `toml:"omega"`
	Unguided float64     `toml:"unguided"`
}

func (g Guided) off() bool { return g.MaxGuidance <= 1 }

// A guidedStage is the main one, or a branch.
type guidedStage struct {
	suffix      string // of its names: "-BRANCH", or nothing
	maxGuidance float64
	train.Settings
}

func (r Recipe) guidedStage(suffix string, g Guided) guidedStage {
	main, s := r.Guided, r.Distill.Settings
	s.Steps, s.Rate = cmp.Or(g.Steps, main.Steps, max(s.Steps/4, 1)), cmp.Or(g.Rate, main.Rate, s.Rate)
	s.Omega, s.Unguided = cmp.Or(g.Omega, main.Omega), cmp.Or(g.Unguided, main.Unguided)
	return guidedStage{suffix, cmp.Or(g.MaxGuidance, main.MaxGuidance), s}
}

func (r Recipe) guidedStages() (stages []guidedStage) {
	if !r.Guided.off() {
		stages = append(stages, r.guidedStage("", r.Guided))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Branches)) {
		stages = append(stages, r.guidedStage("-"+name, r.Branches[name]))
	}
	return stages
}

// A branch's name goes into a file's. It starts with a letter, because
// student-STEPS is the model of a run that has been extended.
var branchName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

func (r Recipe) checkGuided() error {
	err := in("guided", cmp.Or(settings.InRange("max_guidance", r.Guided.MaxGuidance, 0, 100), r.guidedStage("", r.Guided).Check()))
	for _, name := range slices.Sorted(maps.Keys(r.Branches)) {
		if !branchName.MatchString(name) {
			return settings.Errorf("a branch is called %q; it must be a letter, then up to 39 letters, digits or _, in lower case", name)
		}
		stage := r.guidedStage("", r.Branches[name])
		err = cmp.Or(err, in("branches."+name, cmp.Or(settings.InRange("max_guidance", stage.maxGuidance, 1.01, 100), stage.Check())))
	}
	switch guided := len(r.guidedStages()) > 0; {
	case err != nil:
		return err
	case guided && r.Distill.Method == Rectified:
		return settings.Errorf("the method rectified has no guided stage")
	case guided && r.Distill.LabelDrop == 0:
		return settings.Errorf("a guided stage needs the null class, so distill.label_drop must be above 0")
	case !guided && r.Distill.From != "":
		return settings.Errorf("distill.from starts a guided stage, so it needs --guidance")
	}
	return nil
}

// openFirstStage opens a student that has no guidance yet, or that of a run folder.
func (s *session) openFirstStage(ctx context.Context, path string) (*model.Model, error) {
	if firstStageName(path) == unguidedName {
		path = train.Job{Dir: path, Name: unguidedName}.ModelPath()
	}
	m, err := s.loader().Open(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case !m.Student || m.MaxGuidance > 0:
		err = fmt.Errorf("%s is not a student's first stage", path)
	case m.Geometry != s.teacher.Geometry || len(m.Classes) != len(s.teacher.Classes):
		err = fmt.Errorf("%s is for %v in %d classes, and the teacher for %v in %d",
			path, m.Geometry, len(m.Classes), s.teacher.Geometry, len(s.teacher.Classes))
	default:
		return m, nil
	}
	m.Close()
	return nil, err
}

func (s *session) guidedStage(ctx context.Context, stage guidedStage, first string, source train.Source, dir string) (path string, err error) {
	unguided, err := s.openFirstStage(ctx, first)
	if err != nil {
		return "", err
	}
	defer unguided.Close()
	job := train.Job{Source: source, Settings: stage.Settings, Dir: dir, Name: studentName + stage.suffix, Stage: "guided" + stage.suffix}
	if job.Model, err = unguided.NewGuided(stage.maxGuidance); err != nil {
		return "", err
	}
	return s.train(ctx, job.Stage, job)
}
