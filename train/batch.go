package train

import (
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
)

// A microBatch is some rows of every step's batch. A row's place in the batch
// decides whether it has r < t; those rows come first, since only they carry a
// tangent.
type microBatch struct {
	places    []int
	intervals int // rows with r < t
	*inputs
	plan *gpu.Plan
}

// divide cuts a stretch of the batch into micro-batches of at most size rows.
func (s Settings) divide(start, end, size int) []microBatch {
	var parts []microBatch
	for first := start; first < end; first += size {
		var intervals, instants []int
		for place := first; place < min(first+size, end); place++ {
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

// A column is one of the numbers that describe a row.
type column int

const (
	columnR column = iota
	columnT
	columnLabel  // as the network sees it
	columnClass  // the label before any dropping
	columnStored // 1 if the row's noise is uploaded, and 0 if it is drawn
	columnRho
	columnStrength
	columnOmega
	columnKappa
	columns
)

// inputs are a micro-batch's arrays.
type inputs struct {
	images  *gpu.Array // [B,D]
	noise   *gpu.Array // [B,D]; nil unless the source stores noise
	numbers *gpu.Array // [B,columns]
	keys    *gpu.Array // [B,4], of the noise
	visits  *gpu.Array // [B,4], the keys of dropout and of injected noise
}

func (t *Trainer) newInputs(rows int) *inputs {
	a, size := t.work, t.model.Geometry.Len()
	in := &inputs{images: a.Floats(rows, size), numbers: a.Floats(rows, int(columns)), keys: a.Words(rows, 4), visits: a.Words(rows, 4)}
	if pairs, ok := t.source.(Coupled); ok && pairs.StoresNoise() {
		in.noise = a.Floats(rows, size)
	}
	return in
}

// rows puts a micro-batch in a graph, with the velocity that training follows.
func (t *Trainer) rows(g *gpu.Graph, part microBatch) rows {
	m, s, size := t.model, t.settings, t.model.Geometry.Len()
	number := func(c column) *gpu.Tensor { return g.Read(part.numbers).Slice(1, int(c), 1) }

	purpose := random.TrainNoise
	if _, ok := t.source.(Coupled); ok {
		purpose = random.PairNoise
	}
	z := m.Prior.Draw(g.Read(part.keys), purpose, size)
	if part.noise != nil {
		stored := number(columnStored).Broadcast(z.Shape()...)
		z = z.Where(stored.Shift(-1)).Add(g.Read(part.noise).Where(stored))
	}
	if s.Rho != 0 {
		z = inject(z, gpu.Normal(g.Read(part.visits), uint32(random.Injection), size), number(columnRho).Broadcast(z.Shape()...))
	}
	b := rows{
		r: number(columnR), t: number(columnT), labels: number(columnLabel).Reshape(-1),
		keys: g.Read(part.visits), intervals: part.intervals,
	}.between(g.Read(part.images), z)

	// A teacher may not know the null class. Its velocity for the image's own class
	// is that of the null class on average.
	if source, ok := t.source.(Marginal); ok {
		b.v = rows{zt: b.zt, t: b.t, labels: number(columnClass).Reshape(-1)}.instant(source.Teacher, source.Teacher.Frozen(g))
	}
	if m.MaxGuidance > 0 {
		b.strength = number(columnStrength)
		b = b.guided(m, m.Trained(g, t.adam.Weights), number(columnOmega), number(columnKappa))
	}
	return b
}

// key names the random numbers of a row or an epoch. A guided stage has its own,
// so that it does not repeat the start of the stage before it.
func (t *Trainer) key(purpose random.Purpose, index int) random.Key {
	key := random.Key{Seed: t.settings.Seed, Purpose: purpose, Index: uint64(index)}
	if t.model.MaxGuidance > 0 {
		key.Index |= 1 << 63
	}
	return key
}

// load uploads a micro-batch of a step. Each row is a function of the seed and
// of how many rows came before it in the run, so a resumed run sees the same data.
func (t *Trainer) load(part microBatch, step int) error {
	s, size, n := t.settings, t.model.Geometry.Len(), t.source.Len()
	images, noise := t.images[:len(part.places)*size], t.noise[:len(part.places)*size]
	var numbers []float32
	var keys, visits []uint32
	for row, place := range part.places {
		serial := step*s.Batch + place
		index := t.key(random.Shuffle, serial/n).Permute(serial%n, n)
		label, err := t.source.Example(index, s.Seed<<32^uint64(serial), images[row*size:][:size])
		if err != nil {
			return err
		}
		if classes := len(t.model.Classes); label < 0 || label > classes {
			return fmt.Errorf("image %d has the label %d, and the model has %d classes", index, label, classes)
		}
		drawn := t.draw(serial, label, row < part.intervals)

		visit := t.key(random.TrainNoise, serial).Words()
		key := visit
		if pairs, ok := t.source.(Coupled); ok {
			at, err := pairs.Noise(index, noise[row*size:][:size])
			if err != nil {
				return err
			}
			if key = (random.Key{Seed: pairs.NoiseSeed(), Index: uint64(max(at, 0))}).Words(); at < 0 {
				drawn[columnStored] = 1
			}
		}
		for _, x := range drawn {
			numbers = append(numbers, float32(x))
		}
		keys, visits = append(keys, key[:]...), append(visits, visit[:]...)
	}
	err := errors.Join(part.images.Upload(images), part.numbers.Upload(numbers), part.keys.UploadWords(keys), part.visits.UploadWords(visits))
	if part.noise != nil {
		err = errors.Join(err, part.noise.Upload(noise))
	}
	return err
}

// draw chooses the numbers of a row.
func (t *Trainer) draw(serial, label int, interval bool) (n [columns]float64) {
	s, null := t.settings, len(t.model.Classes)
	n[columnR], n[columnT] = s.Times.draw(t.key(random.Times, serial), t.model.Path.Start)
	if !interval {
		n[columnR] = n[columnT]
	}
	n[columnClass] = float64(label)
	if t.key(random.LabelDrop, serial).Uniform(0)[0] < s.LabelDrop {
		label = null
	}
	n[columnLabel] = float64(label)
	n[columnRho] = s.Rho.draw(t.key(random.Injection.Part(1), serial))

	strength := 1.0
	if u := t.key(random.Strength, serial).Uniform(0); label != null && u[0] >= s.Unguided {
		strength += u[1] * (max(t.model.MaxGuidance, 1) - 1)
	}
	omega := s.Omega.at(strength)
	n[columnStrength], n[columnOmega], n[columnKappa] = strength, omega, 1-omega/strength
	return n
}
