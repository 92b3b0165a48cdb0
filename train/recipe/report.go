package recipe

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/report"
)

// writeReport brings a run folder's page up to date.
func (s *session) writeReport(dir string) (err error) {
	recorded, _ := os.ReadFile(filepath.Join(dir, RecipeFile)) // a stage that has begun has written it
	run := report.Run{Dir: dir, Recipe: string(recorded), Classes: s.teacher.Classes}
	unit, r := Unit{Forward: s.teacher.FLOPs() / 2}, s.Recipe
	metrics, err := train.ReadMetrics(dir)
	if err != nil {
		return err
	}
	steps := map[string]int{}
	for _, m := range metrics {
		steps[m.Stage] = m.Step
	}
	var training float64
	for stage, done := range steps {
		if stage != teacherName {
			training += unit.training(done, r.Distill.Batch, r.passes(strings.HasPrefix(stage, "guided")))
		}
	}
	if done := steps[teacherName]; done > 0 {
		run.Cost = append(run.Cost, report.Spent{Name: "Pretraining", FLOPs: unit.training(done, r.Pretrain.Batch, plainPasses)})
	}
	if s.store != nil {
		m, spent := s.store.Manifest, report.Spent{Name: s.store.Manifest.String()}
		for _, kind := range []coupling.Kind{coupling.Synthetic, coupling.Real} {
			if series := m.Series[kind]; series.Count > 0 {
				spent.FLOPs += float64(series.Count) * s.pairPasses(kind, series) * unit.Forward
			}
		}
		run.Cost, run.Pairs = append(run.Cost, spent), r.Couple.Describe(m, s.teacher.Description)
		if run.Lengths, err = s.store.Lengths(20_000); err != nil {
			return err
		}
	}
	run.Cost = append(run.Cost, report.Spent{Name: "Training students", FLOPs: training})
	return report.Write(run)
}

// pairPasses is the cost of one pair, in passes of the teacher.
func (s *session) pairPasses(kind coupling.Kind, series coupling.Series) float64 {
	own, guiding := kind.Evaluations(series.Method(), s.teacher.Description)
	if s.guide != nil {
		return float64(own) + float64(guiding)*s.guide.FLOPs()/s.teacher.FLOPs()
	}
	return float64(own + guiding)
}
