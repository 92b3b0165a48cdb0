package data

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/model"
)

// rowName sorts as the number does.
func rowName(i int) string { return fmt.Sprintf("row %010d", i) }

// arrays are images [N,H,W], [N,H,W,C] or [N,C,H,W], and labels [N] or nil.
type arrays struct {
	images, labels *npy.Array
	geometry       model.Geometry
	channelsFirst  bool
	black, white   float32
}

func openArrays(where string, info fs.FileInfo) (*source, error) {
	var a arrays
	s := &source{where: where, stamp: fileStamp(info), close: func() {}}
	open := a.openFiles
	if strings.EqualFold(filepath.Ext(where), ".npz") {
		open = a.openArchive
	}
	err := open(s)
	if err == nil {
		err = a.checkShapes(where)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.total, s.walk = a.images.Shape[0], s.walker(a.walk)
	return s, nil
}

// openFiles finds the labels in a file with "labels" for the "images" in its name.
func (a *arrays) openFiles(s *source) error {
	images, err := npy.OpenFile(s.where)
	if err != nil {
		return err
	}
	a.images, s.close = images.Array, images.Close
	path := filepath.Join(filepath.Dir(s.where), strings.Replace(filepath.Base(s.where), "images", "labels", 1))
	if info, err := os.Stat(path); err == nil && path != filepath.Clean(s.where) {
		labels, err := npy.OpenFile(path)
		if err != nil {
			return err
		}
		a.labels, s.stamp, s.close = labels.Array, s.stamp+fileStamp(info), func() { images.Close(); labels.Close() }
	}
	return nil
}

func (a *arrays) openArchive(s *source) error {
	archive, err := npy.OpenArchive(s.where)
	if err != nil {
		return err
	}
	s.close = archive.Close
	first := func(names ...string) (*npy.Array, error) {
		for _, want := range names {
			if i := slices.IndexFunc(archive.Names, func(name string) bool { return strings.EqualFold(name, want) }); i >= 0 {
				return archive.Array(archive.Names[i])
			}
		}
		return nil, nil
	}
	if a.images, err = first("images", "x", "arr_0", "x_train", "train_images", "data"); err != nil {
		return err
	} else if a.images == nil {
		return fmt.Errorf("%s has no array called images, x or arr_0, only %.200q", s.where, strings.Join(archive.Names, ", "))
	}
	a.labels, err = first("labels", "y", "arr_1", "y_train", "train_labels")
	return err
}

func (a *arrays) checkShapes(where string) error {
	colours := func(n int) bool { return n == 1 || n == 3 }
	switch shape := a.images.Shape; {
	case len(shape) == 3:
		a.geometry = model.Geometry{Height: shape[1], Width: shape[2], Channels: 1}
	case len(shape) == 4 && colours(shape[3]):
		a.geometry = model.Geometry{Height: shape[1], Width: shape[2], Channels: shape[3]}
	case len(shape) == 4 && colours(shape[1]):
		a.geometry, a.channelsFirst = model.Geometry{Height: shape[2], Width: shape[3], Channels: shape[1]}, true
	}
	if a.geometry.Len() == 0 || max(a.geometry.Height, a.geometry.Width) > maxSide {
		return fmt.Errorf("%s holds an array %v, not grey or RGB images [N,H,W], [N,H,W,C] or [N,C,H,W] with sides up to %d",
			where, gpu.Shape(a.images.Shape), maxSide)
	}
	if n := a.images.Shape[0]; a.labels != nil && !slices.Equal(a.labels.Shape, []int{n}) && !slices.Equal(a.labels.Shape, []int{n, 1}) {
		return fmt.Errorf("the labels of %s are %v, and there are %d images", where, gpu.Shape(a.labels.Shape), n)
	}
	return nil
}

// blocks visits the images some megabytes at a time.
func (a *arrays) blocks(visit func(first int, values []float32) error) error {
	for first, n, step := 0, a.images.Shape[0], max(1<<20/a.geometry.Len(), 1); first < n; first += step {
		values, err := a.images.Rows(first, min(step, n-first))
		if err == nil {
			err = visit(first, values)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findRange tells [0, 255], [0, 65535], [0, 1] and [−1, 1] apart. A network's samples
// may overshoot a little.
func (a *arrays) findRange() error {
	if a.images.Type == npy.Uint8 {
		a.white = 255
	}
	if a.white != 0 {
		return nil
	}
	low, high := float32(math.Inf(1)), float32(math.Inf(-1))
	err := a.blocks(func(_ int, values []float32) error {
		low, high = min(low, slices.Min(values)), max(high, slices.Max(values))
		return nil
	})
	switch {
	case err != nil:
	case low >= -0.25 && high <= 2:
		a.white = 1
	case low >= -4 && high <= 4:
		a.black, a.white = -1, 1
	case low >= 0 && high <= 255:
		a.white = 255
	case a.images.Type == "<u2":
		a.white = 65535
	default:
		err = fmt.Errorf("its values run from %g to %g, which is not within [0, 1], [−1, 1] or [0, 255]", low, high)
	}
	return err
}

func (a *arrays) walk(yield func(entry) bool) error {
	if err := a.findRange(); err != nil {
		return err
	}
	size := a.geometry.Len()
	return a.blocks(func(first int, values []float32) (err error) {
		labels := slices.Repeat([]float32{noLabel}, len(values)/size)
		if a.labels != nil {
			if labels, err = a.labels.Rows(first, len(labels)); err != nil {
				return err
			}
		}
		if a.channelsFirst {
			values = a.geometry.ChannelsLast(values)
		}
		for i, v := range values {
			values[i] = 2*(v-a.black)/(a.white-a.black) - 1
		}
		for i, label := range labels {
			if a.labels != nil && (label != float32(int(label)) || label < 0 || label >= maxClasses) {
				return fmt.Errorf("label %d is %v, not the number of a class", first+i, label)
			}
			if !yield(raw(rowName(first+i), int(label), a.geometry, model.ToPixels(values[i*size:][:size]))) {
				return errStop
			}
		}
		return nil
	})
}
