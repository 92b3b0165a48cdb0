package coupling

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/x448/float16"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// A shard's tensors, and the entry of its metadata that holds its checksum.
const (
	imagesName  = "x"      // float16 [N,H,W,C]
	labelsName  = "labels" // int64 [N]
	checksumKey = "sha256"
)

func shardPath(dir string, index int) string {
	return filepath.Join(dir, fmt.Sprintf("pairs-%06d.safetensors", index))
}

// checksum starts a shard's checksum. It covers the recipe and the shard's
// number as well as the data, so a shard of another store does not pass.
func (r Recipe) checksum(index int) hash.Hash {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(r) // plain fields, written to memory
	fmt.Fprintln(h, index)
	return h
}

// A draft is a shard in memory, which may not be full yet.
type draft struct {
	images []float16.Float16
	labels []int64
}

func (d *draft) add(images []float32, labels []int) error {
	if slices.ContainsFunc(images, func(v float32) bool { return math.Abs(float64(v)) > 65504 }) {
		return errors.New("the teacher's images are too large for float16; it has diverged")
	}
	for _, v := range images {
		d.images = append(d.images, float16.Fromfloat32(v))
	}
	for _, label := range labels {
		d.labels = append(d.labels, int64(label))
	}
	return nil
}

func (r Recipe) writeShard(dir string, index int, d *draft) error {
	images, labels := tensorfile.Bytes(d.images), tensorfile.Bytes(d.labels)
	sum := r.checksum(index)
	sum.Write(images)
	sum.Write(labels)
	return tensorfile.Write(shardPath(dir, index), map[string]tensorfile.Tensor{
		imagesName: tensorfile.Raw(tensorfile.F16, r.Geometry.Batch(len(d.labels)), images),
		labelsName: tensorfile.Raw(tensorfile.I64, []int{len(d.labels)}, labels),
	}, map[string]string{checksumKey: hex.EncodeToString(sum.Sum(nil))})
}

// A shard is an open file whose checksum is right.
type shard struct {
	file           *tensorfile.File
	images, labels tensorfile.Entry
}

func (s shard) len() int { return s.labels.Shape[0] }

func (r Recipe) openShard(dir string, index int) (shard, error) {
	path := shardPath(dir, index)
	file, err := tensorfile.Open(path)
	if err != nil {
		return shard{}, err
	}
	s := shard{file, file.Tensors[imagesName], file.Tensors[labelsName]}
	if err := r.verify(s, index); err != nil {
		file.Close()
		return shard{}, fmt.Errorf("read %s: %w", path, err)
	}
	return s, nil
}

func (r Recipe) verify(s shard, index int) error {
	if s.labels.DType != tensorfile.I64 || len(s.labels.Shape) != 1 ||
		s.images.DType != tensorfile.F16 || !slices.Equal(s.images.Shape, r.Geometry.Batch(s.len())) {
		return errors.New("it is not a shard of these pairs")
	}
	sum := r.checksum(index)
	if _, err := io.Copy(sum, io.MultiReader(s.images.Bytes, s.labels.Bytes)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != s.file.Metadata[checksumKey] {
		return errors.New("its checksum is wrong")
	}
	return nil
}

// draft reads the shard into memory, to extend it.
func (s shard) draft() (*draft, error) {
	d := &draft{make([]float16.Float16, s.images.Bytes.Size()/2), make([]int64, s.len())}
	_, imagesErr := s.images.Bytes.ReadAt(tensorfile.Bytes(d.images), 0)
	_, labelsErr := s.labels.Bytes.ReadAt(tensorfile.Bytes(d.labels), 0)
	return d, errors.Join(imagesErr, labelsErr)
}
