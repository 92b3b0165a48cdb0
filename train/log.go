package train

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// A metricsLog is one JSON object a line. The stages of a run folder share it.
type metricsLog struct{ path, stage string }

type logLine struct {
	Stage string `json:"stage"`
	Metrics
}

// rewind drops this stage's lines after a step, which a resumed run will write
// again, and any line that a crash cut short.
func (l metricsLog) rewind(step int) error {
	data, err := os.ReadFile(l.path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return disk.Describe("read", l.path, err)
	}
	var kept []byte
	for text := range bytes.Lines(data) {
		var line logLine
		if json.Unmarshal(text, &line) == nil && (line.Stage != l.stage || line.Step <= step) {
			kept = append(append(kept, bytes.TrimSpace(text)...), '\n')
		}
	}
	return disk.WriteBytes(l.path, kept)
}

func (l metricsLog) add(m Metrics) error {
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = errors.Join(json.NewEncoder(f).Encode(logLine{l.stage, m}), f.Close())
	}
	if err != nil {
		return disk.Describe("write", l.path, err)
	}
	return nil
}
