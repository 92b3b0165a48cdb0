package data

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/idx"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/train/data/fashion"
)

func openIDX(files fs.FS, dir, name string) (*source, error) {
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
	if errors.Is(err, idx.ErrForeign) { // this is the last form that is tried
		return nil, fmt.Errorf("%s is not a data set: give a folder, zip or tar of pictures, a NumPy array, or IDX or CIFAR-10 files", filepath.Join(dir, name))
	} else if err != nil {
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

	hash := sha256.New()
	hash.Write(images.Data)
	hash.Write(labels.Data)
	s := &Set{
		Classes: model.Numbered(int(slices.Max(labels.Data)) + 1), Encoding: model.Pixels(),
		geometry: model.Geometry{Height: shape[1], Width: shape[2], Channels: shape[3]},
		digest:   hex.EncodeToString(hash.Sum(nil)[:8]),
	}
	pixels := func(i int) []byte { return images.Data[i*s.geometry.Len():][:s.geometry.Len()] }
	s.read = func(i int, _ bool) ([]float32, error) { return model.Values(pixels(i)), nil }
	for _, label := range labels.Data {
		s.labels = append(s.labels, int32(label))
	}
	if fashion.Begins(images.Data) { // IDX files hold no names
		s.Classes = fashion.Classes()
	}
	return &source{
		where: filepath.Join(dir, name), stamp: s.digest, total: s.Len(), ready: s, classes: s.Classes, close: func() {},
		walk: func(yield func(entry, error) bool) {
			for i := range s.Len() {
				if !yield(raw(rowName(i), s.Label(i), s.geometry, pixels(i)), nil) {
					return
				}
			}
		},
	}, nil
}
