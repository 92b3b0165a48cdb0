package report

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
)

const (
	scoresFile = "scores.jsonl"
	gridsDir   = "samples"
)

// A Score is one measurement during a run.
type Score struct {
	Stage       string  `json:"stage"`
	Step        int     `json:"step"`
	Evaluations int     `json:"evaluations"` // for each sample
	Count       int     `json:"count"`
	Measure     string  `json:"measure"` // fid or pixel_distance
	Distance    float64 `json:"distance"`
}

func (s Score) curve() string { return fmt.Sprintf("%s, %d-step", s.Stage, s.Evaluations) }

// ReadScores returns a folder's, oldest first.
func ReadScores(dir string) ([]Score, error) {
	return disk.ReadLines[Score](filepath.Join(dir, scoresFile))
}

// AddScore records one. It replaces those of its kind from that step on, which a resumed
// run has gone back over.
func AddScore(dir string, s Score) error {
	scores, err := ReadScores(dir)
	if err != nil {
		return err
	}
	scores = slices.DeleteFunc(scores, func(old Score) bool { return old.curve() == s.curve() && old.Step >= s.Step })
	return disk.WriteLines(filepath.Join(dir, scoresFile), append(scores, s))
}

// GridPath is where a stage's samples at a step go.
func GridPath(dir, stage string, step int) string {
	return filepath.Join(dir, gridsDir, fmt.Sprintf("%s-%07d.png", stage, step))
}

type grid struct {
	path, stage, caption string
	step                 int
}

// latestGrids lists each stage's newest, and then the students' earlier ones.
func latestGrids(dir string) (newest []grid) {
	const most = 12
	var all, earlier []grid
	entries, _ := os.ReadDir(filepath.Join(dir, gridsDir)) // there may be none yet
	for _, e := range entries {
		stem, isPNG := strings.CutSuffix(e.Name(), ".png")
		stage, number, _ := strings.CutLast(stem, "-")
		if step, err := strconv.Atoi(number); isPNG && stage != "" && err == nil {
			g := grid{filepath.Join(dir, gridsDir, e.Name()), stage, stage, step}
			if step > 0 {
				g.caption += fmt.Sprint(" after ", step, " steps")
			}
			all = append(all, g)
		}
	}
	slices.SortFunc(all, func(a, b grid) int { return cmp.Or(strings.Compare(a.stage, b.stage), b.step-a.step) })
	for i, g := range all {
		if i == 0 || all[i-1].stage != g.stage {
			newest = append(newest, g)
		} else if g.stage != "teacher" {
			earlier = append(earlier, g)
		}
	}
	return append(newest, earlier[:min(len(earlier), max(most-len(newest), 0))]...)
}
