// Package data reads the images that a teacher is trained on.
package data

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/idx"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/train/data/fashion"
)

// Builtin is the path of the 5,000 Fashion-MNIST images inside the program.
const Builtin = "builtin:fashion-mnist"

// A Set is labelled images of one size. It implements train.Source.
type Set struct {
	Classes []string

	geometry model.Geometry
	pixels   []byte
	labels   []byte
}

// Open reads a data set: [Builtin], an IDX file of images with its labels beside
// it, or a folder that holds those, of which the training pair is taken.
func Open(path string) (*Set, error) {
	if path == Builtin {
		return readIDX(fashion.Files(), "fashion-mnist", fashion.ImagesFile)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, disk.Describe("read", path, err)
	}
	if !info.IsDir() {
		return readIDX(os.DirFS(filepath.Dir(path)), filepath.Dir(path), filepath.Base(path))
	}
	names, _ := fs.Glob(os.DirFS(path), "*train-images*idx*") // the pattern is valid
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no IDX training images, such as train-images-idx3-ubyte.gz", path)
	}
	return readIDX(os.DirFS(path), path, names[0])
}

func readIDX(files fs.FS, dir, name string) (*Set, error) {
	read := func(name string) (idx.Array, error) {
		f, err := files.Open(name)
		if errors.Is(err, fs.ErrNotExist) { // only one of the two may have been unpacked
			other, packed := strings.CutSuffix(name, ".gz")
			if !packed {
				other += ".gz"
			}
			f, err = files.Open(other)
		}
		var a idx.Array
		if err == nil {
			defer f.Close()
			a, err = idx.Read(f)
		}
		if err != nil {
			return a, disk.Describe("read", filepath.Join(dir, name), err)
		}
		return a, nil
	}

	images, err := read(name)
	if err != nil {
		return nil, err
	}
	shape := append(slices.Clone(images.Shape), 1)
	if len(shape) < 4 || len(shape) > 5 || shape[3] != 1 && shape[3] != 3 {
		return nil, fmt.Errorf("%s holds an array %v, not grey or RGB images", filepath.Join(dir, name), images.Shape)
	}
	labelsName := strings.NewReplacer("images", "labels", "idx3", "idx1", "idx4", "idx1").Replace(name)
	if labelsName == name {
		return nil, fmt.Errorf("cannot tell where the labels of %s are; name the pair like train-images-idx3-ubyte and train-labels-idx1-ubyte", name)
	}
	labels, err := read(labelsName)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(labels.Shape, shape[:1]) {
		return nil, fmt.Errorf("%s holds an array %v, not the labels of %d images", filepath.Join(dir, labelsName), labels.Shape, shape[0])
	}

	s := &Set{geometry: model.Geometry{Height: shape[1], Width: shape[2], Channels: shape[3]}, pixels: images.Data, labels: labels.Data}
	for class := range int(slices.Max(labels.Data)) + 1 {
		s.Classes = append(s.Classes, strconv.Itoa(class))
	}
	if fashion.Begins(images.Data) { // IDX files hold no names
		s.Classes = fashion.Classes()
	}
	return s, nil
}

// Len is the number of images.
func (s *Set) Len() int { return len(s.labels) }

// Geometry is the size of each image.
func (s *Set) Geometry() model.Geometry { return s.geometry }

// Pixels is all the images' bytes, [N,H,W,C]. Do not change them.
func (s *Set) Pixels() []byte { return s.pixels }

// Example fills x with image i, and returns its label.
func (s *Set) Example(i int, x []float32) (label int, err error) {
	size := s.geometry.Len()
	model.FromPixels(x, s.pixels[i*size:][:size])
	return int(s.labels[i]), nil
}

// Digest identifies the images and their labels.
func (s *Set) Digest() string {
	hash := sha256.New()
	hash.Write(s.pixels)
	hash.Write(s.labels)
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
