package train

import (
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
)

// A Source is images to train on. Each time one is used it gets fresh noise,
// unless the source is [Coupled].
type Source interface {
	Len() int
	Geometry() model.Geometry
	// Example fills x with image i, and returns its label. If images vary from
	// one use to the next, they do so as a function of visit.
	Example(i int, visit uint64, x []float32) (label int, err error)
	// Digest identifies the contents, so that a run is not resumed on others.
	Digest() string
}

// Coupled is a source of reflow pairs: image i belongs to noise i of a seed.
type Coupled interface {
	Source
	NoiseSeed() uint64
}

// A microBatch is some rows of every step's batch. A row's place in the batch
// decides whether it has r < t; those rows come first, since only they carry a
// tangent.
type microBatch struct {
	places    []int
	intervals int // rows with r < t
	*inputs
	plan *gpu.Plan
}

// divide cuts the batch into micro-batches of at most size rows.
func (s Settings) divide(size int) []microBatch {
	var parts []microBatch
	for first := 0; first < s.Batch; first += size {
		var intervals, instants []int
		for place := first; place < min(first+size, s.Batch); place++ {
			if s.Objective == MeanFlow && place%s.IntervalEvery == 0 {
				intervals = append(intervals, place)
			} else {
				instants = append(instants, place)
			}
		}
		parts = append(parts, microBatch{places: append(intervals, instants...), intervals: len(intervals)})
	}
	return parts
}

// inputs are a micro-batch's arrays.
type inputs struct {
	images *gpu.Array // [B,D]
	times  *gpu.Array // [B,2]: r and t
	labels *gpu.Array // [B]
	keys   *gpu.Array // [B,4], of the noise
	masks  *gpu.Array // [B,4], the keys of dropout
}

func newInputs(a *gpu.Arena, rows, size int) *inputs {
	return &inputs{a.Floats(rows, size), a.Floats(rows, 2), a.Words(rows), a.Words(rows, 4), a.Words(rows, 4)}
}

// load uploads a micro-batch of a step. Each row is a function of the seed and
// of how many rows came before it in the run, so a resumed run sees the same data.
func (t *Trainer) load(part microBatch, step int) error {
	s, size, classes := t.settings, t.model.Geometry.Len(), len(t.model.Classes)
	var times []float32
	var labels, keys, masks []uint32
	images := t.staging[:len(part.places)*size]
	for row, place := range part.places {
		serial := step*s.Batch + place
		key := func(purpose random.Purpose, index int) random.Key {
			return random.Key{Seed: s.Seed, Purpose: purpose, Index: uint64(index)}
		}
		n := t.source.Len()
		index := key(random.Shuffle, serial/n).Permute(serial%n, n)
		label, err := t.source.Example(index, s.Seed<<32^uint64(serial), images[row*size:][:size])
		if err != nil {
			return err
		}
		if label < 0 || label > classes {
			return fmt.Errorf("image %d has the label %d, and the model has %d classes", index, label, classes)
		}
		if key(random.LabelDrop, serial).Uniform(0)[0] < s.LabelDrop {
			label = classes
		}

		from, to := s.Times.draw(key(random.Times, serial), t.model.Path.Start)
		if row >= part.intervals {
			from = to
		}

		noise := key(random.TrainNoise, serial)
		if pairs, ok := t.source.(Coupled); ok {
			noise = random.Key{Seed: pairs.NoiseSeed(), Index: uint64(index)}
		}
		words, maskWords := noise.Words(), key(random.Dropout, serial).Words()
		masks = append(masks, maskWords[:]...)
		times, labels, keys = append(times, float32(from), float32(to)), append(labels, uint32(label)), append(keys, words[:]...)
	}
	return errors.Join(part.images.Upload(images), part.times.Upload(times),
		part.labels.UploadWords(labels), part.keys.UploadWords(keys), part.masks.UploadWords(masks))
}

// noisePurpose is the stream that the rows' noise keys belong to.
func (t *Trainer) noisePurpose() uint32 {
	if _, ok := t.source.(Coupled); ok {
		return uint32(random.PairNoise)
	}
	return uint32(random.TrainNoise)
}
