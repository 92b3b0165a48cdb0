package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/pbnjay/memory"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// A checkpoint is the model file of the moving average, with the optimiser's state as
// extra tensors, and these entries in the metadata.
const (
	progressKey = "remeanflow.training"
	checksumKey = "remeanflow.crc32"
)

type progress struct {
	// MicroBatch is as it was resolved for so many ranks. They decide the rounding.
	MicroBatch int       `json:"micro_batch"`
	Ranks      int       `json:"ranks"`
	Counts     [4]uint32 `json:"counts"`               // see gpu.Adam
	LossScale  float32   `json:"loss_scale,omitempty"` // in f16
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
	m.Origin, m.Origin.Steps, m.Origin.Arithmetic = origin, t.step, t.settings.Arithmetic
	return m
}

// A snapshot is a checkpoint that is ready to be written.
type snapshot struct {
	tensors  map[string]tensorfile.Tensor
	metadata map[string]string
	// detached means that it is a copy on the host, so training can go on meanwhile. That
	// is done unless it would take over a quarter of the memory.
	detached bool
}

func (t *Trainer) snapshot(ctx context.Context, origin model.Origin) (s snapshot, err error) {
	if s.tensors, s.metadata, err = t.trained(ctx, origin).Contents(); err != nil {
		return s, err
	}
	for prefix, set := range t.sets() {
		for _, spec := range t.model.Specs() {
			s.tensors[prefix+spec.Name] = tensorfile.Floats(spec.Shape, func() ([]float32, error) {
				return set.Array(spec.Name).Download(ctx)
			})
		}
	}
	counts, err := t.adam.Counts.DownloadWords(ctx)
	if err != nil {
		return s, err
	}
	scale, err := t.lossScale(ctx)
	if err != nil {
		return s, err
	}
	record, err := json.Marshal(progress{t.microBatch, t.ranks.Size(), [4]uint32(counts), scale})
	if err != nil {
		return s, err
	}
	s.metadata[progressKey] = string(record)
	s.detached = uint64(4*len(t.sets())*t.model.Size()) < memory.TotalMemory()/4
	s.metadata[checksumKey], err = checksum(s.metadata, s.tensors, func(name string, sum io.Writer) error {
		tensor := s.tensors[name]
		data, err := tensor.Data()
		if _, _ = sum.Write(data); s.detached {
			s.tensors[name] = tensorfile.Raw(tensor.DType, tensor.Shape, data)
		}
		return err
	})
	return s, err
}

// checksum covers the other metadata's values, and then each tensor's name and data, all in
// the order of their names.
func checksum[T any](metadata map[string]string, tensors map[string]T, write func(name string, sum io.Writer) error) (string, error) {
	sum := crc32.NewIEEE()
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if key != checksumKey {
			fmt.Fprint(sum, metadata[key])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		fmt.Fprint(sum, name)
		if err := write(name, sum); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%08x", sum.Sum32()), nil
}

// verify reads a checkpoint through.
func verify(path string) error {
	file, err := tensorfile.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, err := checksum(file.Metadata, file.Tensors, func(name string, sum io.Writer) error {
		_, err := io.Copy(sum, file.Tensors[name].Bytes)
		return err
	})
	if err == nil && sum != file.Metadata[checksumKey] {
		err = errors.New("it is damaged: its checksum is wrong")
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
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
	return errors.Join(t.adam.Counts.UploadWords(s.progress.Counts[:]), t.setLossScale(cmp.Or(s.progress.LossScale, firstLossScale(t.model, t.settings))))
}
