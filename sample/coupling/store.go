package coupling

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// maxOpen is the number of shards that stay open. Others are opened for each read.
const maxOpen = 512

// A Store is a complete set of pairs, open for training. Pairs are read from
// disk as they are needed, so memory does not grow with their number. It is for
// one goroutine at a time.
type Store struct {
	Manifest Manifest
	dir      string
	open     map[shard]*tensorfile.File
	dropped  []uint32 // in rising order
}

// Open opens a store, and checks every shard. Close it after use.
func Open(ctx context.Context, dir string) (*Store, error) {
	m, err := ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	shards := m.shards(dir)
	found, err := survey(ctx, shards)
	if err != nil {
		return nil, err
	}
	have, short := 0, ""
	for i, f := range slices.Backward(found) {
		if f.err != nil && !errors.Is(f.err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w; run couple again to replace it", f.err)
		}
		if have += f.pairs; f.pairs < shards[i].share() {
			short = filepath.Base(shards[i].path())
		}
	}
	if short != "" {
		return nil, fmt.Errorf("%s has %d of %d pairs, and %s is the first shard that lacks some; run couple again to finish them", dir, have, m.Len(), short)
	}
	return &Store{Manifest: m, dir: dir, open: map[shard]*tensorfile.File{}}, nil
}

// Close closes the shards.
func (s *Store) Close() {
	for _, file := range s.open {
		file.Close()
	}
}

// CheckTeacher refuses pairs that another model made.
func (m Manifest) CheckTeacher(ctx context.Context, dir string, teacher *model.Model) error {
	if m.Geometry != teacher.Geometry {
		return fmt.Errorf("the pairs in %s are %v, and the teacher is for %v", dir, m.Geometry, teacher.Geometry)
	}
	digest, err := teacher.Digest(ctx)
	if err == nil && digest != m.Teacher {
		return fmt.Errorf("the pairs in %s were made by another teacher (%s, not %s)", dir, m.Teacher, digest)
	}
	return err
}

// DropLongest leaves out the share of the pairs whose ends are furthest apart, since
// their paths are the most curved.
func (s *Store) DropLongest(share float64) error {
	if err := settings.InRange("the share of pairs to drop", share, 0, 0.99); err != nil {
		return err
	}
	drop := int(share * float64(s.Manifest.Len()))
	if s.dropped = nil; drop == 0 {
		return nil
	}
	// One pass finds the shortest length to drop, and a second the pairs.
	all := make([]float32, 0, s.Manifest.Len())
	if err := s.eachLength(func(length float32) { all = append(all, length) }); err != nil {
		return err
	}
	slices.Sort(all)
	longest := all[len(all)-drop:]
	limit, ties, i := longest[0], sort.Search(drop, func(i int) bool { return longest[i] > longest[0] }), uint32(0)
	s.dropped = make([]uint32, 0, drop)
	return s.eachLength(func(length float32) {
		if length == limit {
			ties--
		}
		if length > limit || length == limit && ties >= 0 {
			s.dropped = append(s.dropped, i)
		}
		i++
	})
}

// Lengths returns the mean of (z − x)² of about so many pairs, evenly spaced.
func (s *Store) Lengths(count int) (some []float32, err error) {
	i, every := 0, max(s.Manifest.Len()/count, 1)
	err = s.eachLength(func(length float32) {
		if i++; i%every == 0 {
			some = append(some, length)
		}
	})
	return some, err
}

func (s *Store) eachLength(visit func(float32)) error {
	buffer := make([]float32, min(s.Manifest.ShardSize, s.Manifest.Len()))
	for _, sh := range s.Manifest.shards(s.dir) {
		lengths := buffer[:sh.share()]
		if err := s.read(sh, func(f *tensorfile.File) error { return f.Tensors[lengthsName].Read(lengths, 0) }); err != nil {
			return err
		}
		for _, length := range lengths {
			visit(length)
		}
	}
	return nil
}

// Len is the number of pairs that are not dropped.
func (s *Store) Len() int { return s.Manifest.Len() - len(s.dropped) }

// Geometry is the size of each image.
func (s *Store) Geometry() model.Geometry { return s.Manifest.Geometry }

// Digest identifies the pairs.
func (s *Store) Digest() string {
	h := sha256.New()
	for _, kind := range Kinds() {
		if count := s.Manifest.Series[kind].Count; count > 0 {
			fmt.Fprintf(h, "%d %x\n", count, shard{store: &s.Manifest, kind: kind}.checksum().Sum(nil))
		}
	}
	fmt.Fprintln(h, len(s.dropped))
	return hex.EncodeToString(h.Sum(nil)[:8])
}

// NoiseSeed is the seed that synthetic pairs' noise is drawn from.
func (s *Store) NoiseSeed() uint64 { return s.Manifest.Seed }

// StoresNoise reports whether any pairs are not synthetic.
func (s *Store) StoresNoise() bool { return s.Manifest.Series[Synthetic].Count < s.Manifest.Len() }

// Example fills x with the image of pair i, and returns its label.
func (s *Store) Example(i int, _ uint64, x []float32) (label int, err error) {
	sh, row := s.locate(i)
	var class [1]float32
	err = s.read(sh, func(f *tensorfile.File) error {
		return errors.Join(f.Tensors[imagesName].Read(x, row*len(x)), f.Tensors[labelsName].Read(class[:], row))
	})
	return int(class[0]), err
}

// Noise returns the place of a synthetic pair's noise in the seed's sequence. For
// another pair it fills z and returns −1.
func (s *Store) Noise(i int, z []float32) (place int, err error) {
	sh, row := s.locate(i)
	if sh.kind == Synthetic {
		return sh.first() + row, nil
	}
	return -1, s.read(sh, func(f *tensorfile.File) error { return f.Tensors[noiseName].Read(z, row*len(z)) })
}

// locate finds the i-th pair that is not dropped.
func (s *Store) locate(i int) (_ shard, row int) {
	// Before the k-th dropped pair, dropped[k] − k are kept.
	i += sort.Search(len(s.dropped), func(k int) bool { return int(s.dropped[k])-k > i })
	m, kinds := &s.Manifest, Kinds()
	for len(kinds) > 1 && i >= m.Series[kinds[0]].Count {
		i, kinds = i-m.Series[kinds[0]].Count, kinds[1:]
	}
	return shard{m, s.dir, kinds[0], i / m.ShardSize}, i % m.ShardSize
}

func (s *Store) read(sh shard, use func(*tensorfile.File) error) (err error) {
	file := s.open[sh]
	if file == nil {
		if file, err = tensorfile.Open(sh.path()); err != nil {
			return err
		}
		if len(s.open) < maxOpen {
			s.open[sh] = file
		} else {
			defer file.Close()
		}
	}
	if sh.holds(file) == 0 {
		err = errors.New("it has been replaced by something else")
	} else {
		err = use(file)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", sh.path(), err)
	}
	return nil
}
