package recipe

import (
	"cmp"
	"context"
	"fmt"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
)

// A Balance is how synthetic pairs get their labels.
type Balance string

// The balances.
const (
	UniformLabels Balance = "uniform"
	DataLabels    Balance = "data"
)

// Couple is the settings of the pairs; see [coupling.Job].
type Couple struct {
	Count   int     `toml:"count"` // synthetic pairs
	Real    int     `toml:"real"`
	Balance Balance `toml:"balance"`
	sample.Method
	Guide string `toml:"guide"` // a model; see sample.Options
	Batch int    `toml:"batch"`
	// CompareSteps, if not 0, reports the saving against so many Heun steps.
	CompareSteps int            `toml:"compare_steps"`
	Import       coupling.Files `toml:"import"`
}

func (c Couple) check() error {
	if c.Count+c.Real == 0 && c.Import.Images == "" {
		return settings.Errorf("count is 0, and there are no real or imported pairs either")
	}
	if c.Import.Images == "" && c.Import != (coupling.Files{}) {
		return settings.Errorf("import has noise or labels, and no images")
	}
	return cmp.Or(
		settings.InRange("count", c.Count, 0, coupling.MaxCount),
		settings.InRange("real", c.Real, 0, coupling.MaxCount),
		settings.OneOf("balance", c.Balance, UniformLabels, DataLabels),
		settings.InRange("guidance", c.Guidance, 1e-6, 100),
		settings.InRange("compare_steps", c.CompareSteps, 0, 10_000),
		c.Check())
}

// Couple makes a share of a teacher's pairs in a folder.
func (r Runner) Couple(ctx context.Context, teacher, dir string, share coupling.Share) (coupling.Manifest, error) {
	s, err := r.begin(ctx, teacher)
	if err != nil {
		return coupling.Manifest{}, err
	}
	defer s.close()
	return s.couple(ctx, dir, share)
}

func (s *session) couple(ctx context.Context, dir string, share coupling.Share) (coupling.Manifest, error) {
	job, err := s.pairsJob(ctx, dir)
	if err != nil {
		return coupling.Manifest{}, err
	}
	n := max(share.N, 1)
	job.Share = coupling.Share{I: share.I + n*s.Ranks.Rank(), N: n * s.Ranks.Size()}
	if s.Ranks.Size() > 1 {
		s.note("%d ranks share the pairs; the count below is of the first one's", s.Ranks.Size())
	}
	m, err := coupling.Generate(ctx, s.Engine, job)
	if err != nil {
		return m, err
	}
	return m, s.Ranks.Wait()
}

// solverJob is the job as far as it needs no data.
func (s *session) solverJob(ctx context.Context, dir string) (job coupling.Job, err error) {
	c := s.Recipe.Couple
	job = coupling.Job{
		Teacher: s.teacher, Dir: dir, Seed: s.Recipe.Seed, Method: c.Method, Batch: c.Batch, Arithmetic: s.Recipe.Arithmetic,
		Count: c.Count, Real: c.Real, FollowData: c.Balance == DataLabels,
		SaveEvery: s.saveEvery(), Note: s.Note,
		Progress: s.progress("couple"),
		Planned: func(m coupling.Manifest) {
			for _, line := range c.Describe(m, s.teacher.Description) {
				s.note("%s", line)
			}
		},
	}
	job.Guide, err = s.openGuide(ctx)
	return job, err
}

func (s *session) pairsJob(ctx context.Context, dir string) (coupling.Job, error) {
	job, err := s.solverJob(ctx, dir)
	if err == nil && (job.Real > 0 || job.FollowData) {
		job.Images, err = s.openImages(ctx, "real pairs, and labels that follow the data, need")
	}
	if err == nil {
		job.Import, err = s.openImport(ctx)
	}
	return job, err
}

// Describe says, a line for each kind of pair, which solver makes it and at what cost.
func (c Couple) Describe(m coupling.Manifest, teacher model.Description) (lines []string) {
	for _, kind := range []coupling.Kind{coupling.Synthetic, coupling.Real} {
		series := m.Series[kind]
		if series.Count == 0 {
			continue
		}
		cost := func(choice sample.Choice) int {
			own, guiding := kind.Evaluations(series.Asked.With(choice), teacher)
			return own + guiding
		}
		line := fmt.Sprintf("%s pairs: %v; %d evaluations each", kind, series.Choice, cost(series.Choice))
		if heun := (sample.Choice{Solver: sample.Heun, Steps: c.CompareSteps}); heun.Steps > 0 && cost(heun) > cost(series.Choice) {
			line += fmt.Sprintf(", which saves %.0f%% of the %d for %v", 100-100*float64(cost(series.Choice))/float64(cost(heun)), cost(heun), heun)
		}
		lines = append(lines, line)
	}
	return lines
}
