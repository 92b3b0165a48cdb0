package train

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// A metricsLog is one JSON object a line. The stages of a run folder share it.
type metricsLog struct{ path, stage string }

const metricsFile = "metrics.jsonl"

// StageMetrics are one line of the log.
type StageMetrics struct {
	Stage string `json:"stage"`
	Metrics
}

// ReadMetrics returns a run folder's log.
func ReadMetrics(dir string) ([]StageMetrics, error) {
	return disk.ReadLines[StageMetrics](filepath.Join(dir, metricsFile))
}

// rewind drops this stage's lines after a step, which a resumed run will write
// again, and any line that a crash cut short.
func (l metricsLog) rewind(step int) error {
	lines, err := disk.ReadLines[StageMetrics](l.path)
	if err != nil || lines == nil {
		return err
	}
	return disk.WriteLines(l.path, slices.DeleteFunc(lines, func(line StageMetrics) bool { return line.Stage == l.stage && line.Step > step }))
}

func (l metricsLog) add(m Metrics) error {
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = errors.Join(json.NewEncoder(f).Encode(StageMetrics{l.stage, m}), f.Close())
	}
	if err != nil {
		return disk.Describe("write", l.path, err)
	}
	return nil
}
