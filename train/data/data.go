// Package data reads the images that a teacher is trained on.
package data

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/train/data/fashion"
)

// Builtin is the path of the 5,000 Fashion-MNIST images inside the program.
const Builtin = "builtin:fashion-mnist"

// A Set is images of one size, with or without labels. It implements train.Source.
type Set struct {
	Classes []string
	// Encoding is how the images become a network's values. For latents, its
	// scale and bias may be replaced by a model's own.
	Encoding model.Encoding

	geometry model.Geometry
	labels   []int32
	digest   string
	read     func(i int, visit uint64, x []float32) error
	close    func()
}

// Open reads a data set, which is one of:
//
//   - [Builtin];
//   - an IDX file of images with its labels beside it, or a folder that holds
//     those, of which the training pair is taken;
//   - an EDM2 data set of pixels or latents, as a zip file or a folder.
//
// Close it after use.
func Open(path string) (*Set, error) {
	if path == Builtin {
		return readIDX(fashion.Files(), "fashion-mnist", fashion.ImagesFile)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, disk.Describe("read", path, err)
	case !info.IsDir() && strings.EqualFold(filepath.Ext(path), ".zip"):
		archive, err := zip.OpenReader(path)
		if err != nil {
			return nil, fmt.Errorf("read %s: it is truncated, or not a zip file: %w", path, err)
		}
		s, err := readEDM2(archive, path)
		if err != nil {
			_ = archive.Close()
			return nil, err
		}
		s.close = func() { _ = archive.Close() }
		return s, nil
	case !info.IsDir():
		return readIDX(os.DirFS(filepath.Dir(path)), filepath.Dir(path), filepath.Base(path))
	case disk.Exists(filepath.Join(path, edm2Labels)) || disk.Exists(filepath.Join(path, "00000")):
		return readEDM2(os.DirFS(path), path)
	}
	names, _ := fs.Glob(os.DirFS(path), "*train-images*idx*") // the pattern is valid
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no IDX training images, such as train-images-idx3-ubyte.gz, and is not an EDM2 data set", path)
	}
	return readIDX(os.DirFS(path), path, names[0])
}

// Close closes the file behind the images, if there is one.
func (s *Set) Close() {
	if s.close != nil {
		s.close()
	}
}

// Len is the number of images.
func (s *Set) Len() int { return len(s.labels) }

// Geometry is the size of each image.
func (s *Set) Geometry() model.Geometry { return s.geometry }

// Digest identifies the images and their labels.
func (s *Set) Digest() string { return s.digest }

// Example fills x with image i, and returns its label. A latent is drawn around
// its mean, differently for each visit.
func (s *Set) Example(i int, visit uint64, x []float32) (label int, err error) {
	return int(s.labels[i]), s.read(i, visit, x)
}
