package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// A checkpoint is the model file of the moving average, with the optimiser's
// state as extra tensors and a progress record under this key of the metadata.
const progressKey = "remeanflow.training"

type progress struct {
	MicroBatch int       `json:"micro_batch"` // as resolved; it decides the rounding
	Counts     [4]uint32 `json:"counts"`      // see gpu.Adam
}

// sets names the state by the prefix of its tensors in a checkpoint.
func (t *Trainer) sets() map[string]*gpu.Set {
	return map[string]*gpu.Set{
		"":                             t.adam.Average,
		model.ExtraPrefix + "weights/": t.adam.Weights,
		model.ExtraPrefix + "first/":   t.adam.First,
		model.ExtraPrefix + "second/":  t.adam.Second,
	}
}

// trained is the model so far, with its origin.
func (t *Trainer) trained(ctx context.Context, origin model.Origin) *model.Model {
	m := t.Model(ctx)
	m.Origin, m.Origin.Steps = origin, t.step
	return m
}

func (t *Trainer) saveCheckpoint(ctx context.Context, path string, origin model.Origin) error {
	tensors, metadata, err := t.trained(ctx, origin).Contents()
	if err != nil {
		return err
	}
	for prefix, set := range t.sets() {
		for _, spec := range t.model.Specs() {
			tensors[prefix+spec.Name] = tensorfile.Floats(spec.Shape, func() ([]float32, error) {
				return set.Array(spec.Name).Download(ctx)
			})
		}
	}
	counts, err := t.adam.Counts.DownloadWords(ctx)
	if err != nil {
		return err
	}
	record, err := json.Marshal(progress{t.microBatch, [4]uint32(counts)})
	if err != nil {
		return err
	}
	metadata[progressKey] = string(record)
	return tensorfile.Write(path, tensors, metadata)
}

// A saved is a checkpoint or a finished model that a run wrote.
type saved struct {
	file     *tensorfile.File
	origin   model.Origin
	settings Settings
	progress progress // zero in a finished model
}

func openSaved(path string) (*saved, error) {
	file, err := tensorfile.Open(path)
	if err != nil {
		return nil, err
	}
	d, err := model.Describe(file)
	s := &saved{file: file, origin: d.Origin}
	if err == nil && json.Unmarshal(d.Origin.Settings, &s.settings) != nil {
		err = errors.New("it was not written by a training run, and would be overwritten")
	}
	if record, ok := file.Metadata[progressKey]; ok && err == nil {
		err = json.Unmarshal([]byte(record), &s.progress)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return s, nil
}

func (t *Trainer) restore(s *saved) error {
	for prefix, set := range t.sets() {
		for _, spec := range t.model.Specs() {
			data, err := s.file.Floats(prefix + spec.Name)
			if err != nil {
				return err
			}
			if err := set.Array(spec.Name).Upload(data); err != nil {
				return err
			}
		}
	}
	t.step = s.origin.Steps
	return t.adam.Counts.UploadWords(s.progress.Counts[:])
}
