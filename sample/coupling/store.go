package coupling

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"

	"github.com/remeanflow/remeanflow/model"
)

// A Store is a complete set of pairs, open for training. Pairs are read from
// disk as they are needed, so memory does not grow with their number.
type Store struct {
	Manifest Manifest
	dir      string
	shards   []shard
}

// Open opens a store, and checks every shard. Close it after use.
func Open(ctx context.Context, dir string) (*Store, error) {
	m, err := ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{Manifest: m, dir: dir}
	for index := range m.shards() {
		if err := s.add(ctx, index); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Store) add(ctx context.Context, index int) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	next, err := s.Manifest.openShard(s.dir, index)
	have := index * s.Manifest.ShardSize
	if err == nil {
		s.shards = append(s.shards, next)
		if next.len() >= s.Manifest.share(index) {
			return nil
		}
		have += next.len()
	} else if !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w; run couple again to replace it", err)
	}
	return fmt.Errorf("the pairs in %s stop at %d of %d; run couple again to finish them", s.dir, have, s.Manifest.Count)
}

// Close closes the shards.
func (s *Store) Close() {
	for _, sh := range s.shards {
		sh.file.Close()
	}
}

// CheckTeacher refuses pairs that another model made.
func (s *Store) CheckTeacher(ctx context.Context, teacher *model.Model) error {
	digest, err := teacher.Digest(ctx)
	if err == nil && digest != s.Manifest.Teacher {
		return fmt.Errorf("the pairs in %s were made by another teacher (%s, not %s)", s.dir, s.Manifest.Teacher, digest)
	}
	return err
}

// Len is the number of pairs.
func (s *Store) Len() int { return s.Manifest.Count }

// Geometry is the size of each image.
func (s *Store) Geometry() model.Geometry { return s.Manifest.Geometry }

// Digest identifies the pairs.
func (s *Store) Digest() string {
	return hex.EncodeToString(s.Manifest.checksum(s.Manifest.Count).Sum(nil)[:8])
}

// NoiseSeed is the seed that the pairs' noise is drawn from.
func (s *Store) NoiseSeed() uint64 { return s.Manifest.Seed }

// Example fills x with the image of pair i, and returns its label.
func (s *Store) Example(i int, _ uint64, x []float32) (label int, err error) {
	sh, row := s.shards[i/s.Manifest.ShardSize], i%s.Manifest.ShardSize
	var class [1]float32
	if err := errors.Join(sh.images.Read(x, row*len(x)), sh.labels.Read(class[:], row)); err != nil {
		return 0, fmt.Errorf("read pair %d in %s: %w", i, s.dir, err)
	}
	return int(class[0]), nil
}
