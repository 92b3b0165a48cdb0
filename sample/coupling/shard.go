package coupling

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// A shard's tensors, and the entry of its metadata that holds its checksum.
const (
	imagesName  = "x"       // float16 [N,H,W,C]
	noiseName   = "z"       // the same; not in synthetic shards
	labelsName  = "labels"  // int64 [N]
	lengthsName = "lengths" // float32 [N]: the mean of (z − x)²
	checksumKey = "sha256"
)

// A shard is one file of a store, which may not exist yet.
type shard struct {
	store *Manifest
	dir   string
	kind  Kind
	index int
}

// shards lists all of a store's.
func (m *Manifest) shards(dir string) (all []shard) {
	for _, kind := range Kinds() {
		for index := 0; index*m.ShardSize < m.Series[kind].Count; index++ {
			all = append(all, shard{m, dir, kind, index})
		}
	}
	return all
}

func (s shard) path() string {
	return filepath.Join(s.dir, fmt.Sprintf("%s-%06d.safetensors", s.kind, s.index))
}

// first is the place of the shard's first pair in its series.
func (s shard) first() int { return s.index * s.store.ShardSize }

// share is the number of pairs that the shard holds once the store is complete.
func (s shard) share() int { return min(s.store.ShardSize, s.store.Series[s.kind].Count-s.first()) }

// A column is one of a shard's tensors, with a row for each pair.
type column struct {
	name  string
	dtype tensorfile.DType
	row   []int
}

func (c column) shape(pairs int) []int { return append([]int{pairs}, c.row...) }

// columns lists the tensors in the order of the checksum.
func (s shard) columns() []column {
	image := s.store.Geometry.Batch(1)[1:]
	columns := []column{{labelsName, tensorfile.I64, nil}, {lengthsName, tensorfile.F32, nil}, {imagesName, tensorfile.F16, image}}
	if s.kind != Synthetic {
		columns = append(columns, column{noiseName, tensorfile.F16, image})
	}
	return columns
}

// checksum starts the shard's checksum. It covers how the pairs are made and the
// file's name as well as the data, so a shard of another store does not pass.
func (s shard) checksum() hash.Hash {
	h, series := sha256.New(), s.store.Series[s.kind]
	lines := json.NewEncoder(h) // plain fields, written to memory
	_ = lines.Encode(s.store.Shared)
	_ = lines.Encode(Order{series.Method(), series.Guide, series.Data})
	fmt.Fprintln(h, filepath.Base(s.path()))
	return h
}

func (s shard) write(d *draft) error {
	sum, tensors := s.checksum(), map[string]tensorfile.Tensor{}
	for _, c := range s.columns() {
		sum.Write(d.columns[c.name])
		tensors[c.name] = tensorfile.Raw(c.dtype, c.shape(d.len), d.columns[c.name])
	}
	return tensorfile.Write(s.path(), tensors, map[string]string{checksumKey: hex.EncodeToString(sum.Sum(nil))})
}

// holds is the number of pairs in a file, or 0 if its tensors are not this shard's.
func (s shard) holds(file *tensorfile.File) int {
	labels := file.Tensors[labelsName].Shape
	if len(labels) != 1 || labels[0] > s.store.ShardSize {
		return 0
	}
	for _, c := range s.columns() {
		if t := file.Tensors[c.name]; t.DType != c.dtype || !slices.Equal(t.Shape, c.shape(labels[0])) {
			return 0
		}
	}
	return labels[0]
}

// verify returns the number of pairs in the file, if its checksum is right. If d
// is not nil, the pairs are read into it.
func (s shard) verify(d *draft) (pairs int, err error) {
	file, err := tensorfile.Open(s.path())
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if pairs = s.holds(file); pairs == 0 {
		return 0, fmt.Errorf("read %s: it is not a shard of these pairs", s.path())
	}
	sum := s.checksum()
	for _, c := range s.columns() {
		if data := io.TeeReader(file.Tensors[c.name].Bytes, sum); d != nil {
			d.columns[c.name], err = io.ReadAll(data)
		} else {
			_, err = io.Copy(io.Discard, data)
		}
		if err != nil {
			return 0, err
		}
	}
	if hex.EncodeToString(sum.Sum(nil)) != file.Metadata[checksumKey] {
		return 0, fmt.Errorf("read %s: its checksum is wrong", s.path())
	}
	return pairs, nil
}

// A finding is the state of a shard.
type finding struct {
	pairs int   // of its share
	err   error // why it holds none
}

// survey verifies shards, on every core.
func survey(ctx context.Context, shards []shard) ([]finding, error) {
	found := make([]finding, len(shards))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range shards {
		workers.Go(func() error {
			if ctx.Err() == nil {
				pairs, err := s.verify(nil)
				found[i] = finding{min(pairs, s.share()), err}
			}
			return context.Cause(ctx)
		})
	}
	return found, workers.Wait()
}
