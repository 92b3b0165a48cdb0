// Package output writes generated images to disk as they are made, in the form
// that a path's ending asks for.
package output

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"image/png"
	"io"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// maxGridPixels bounds a grid, which is held in memory.
const maxGridPixels = 1 << 27

// A Target is where images go. The ending of Path picks the form:
//
//	.png   one grid
//	.npz   an ADM batch: arr_0 is uint8 [N,H,W,3], and arr_1 the labels
//	.npy   the raw values, as float32 [N,C,H,W]
//	other  a folder of numbered PNG files, and labels.csv
type Target struct {
	Path     string
	Geometry model.Geometry // of the pictures, or of the raw values
	Labels   []int          // one for each image
	Columns  int            // of a grid; 0 makes it square
}

// Batches yields images until there is one for each label: pixels [n,H,W,C], or for a raw
// target float32 [n,C,H,W].
type Batches = iter.Seq2[[]byte, error]

const labelsFile = "labels.csv"

func (t Target) ending() string {
	if strings.HasSuffix(t.Path, "/") {
		return ""
	}
	return strings.ToLower(filepath.Ext(t.Path))
}

// Raw reports whether the values are written as they are, not as pictures.
func (t Target) Raw() bool { return t.ending() == ".npy" }

// Check refuses a target that cannot work, before any image is made for it.
func (t Target) Check() error {
	switch ending := t.ending(); ending {
	case ".png", ".npz", ".npy":
		if info, err := os.Stat(t.Path); err == nil && info.IsDir() {
			return fmt.Errorf("write %s: it is a folder", t.Path)
		}
		if most := maxGridPixels / (t.Geometry.Height * t.Geometry.Width); ending == ".png" && len(t.Labels) > most {
			return settings.Errorf("a grid holds at most %d of these images; write a folder or a .npz file", most)
		}
		return nil
	case ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".pt", ".zip", ".safetensors":
		return settings.Errorf("cannot write %s files; give a .png, .npz or .npy file, or a folder", ending)
	}
	// Images left from a longer run would be taken for part of this one.
	entries, err := os.ReadDir(t.Path)
	if err != nil && !os.IsNotExist(err) {
		return disk.Describe("write in", t.Path, err)
	}
	for _, e := range entries {
		var i int
		_, _ = fmt.Sscanf(e.Name(), "%d", &i)
		if name := e.Name(); name[0] != '.' && name != labelsFile && (name != imageFile(i) || i >= len(t.Labels)) {
			return fmt.Errorf("%s already holds %q; give an empty folder", t.Path, name)
		}
	}
	return nil
}

// Write stores the images. A file appears only once it is whole.
func (t Target) Write(batches Batches) error {
	if err := t.Check(); err != nil {
		return err
	}
	switch t.ending() {
	case ".png":
		return disk.Write(t.Path, func(w io.Writer) error { return t.grid(w, batches) })
	case ".npz":
		return disk.Write(t.Path, func(w io.Writer) error { return t.admBatch(w, batches) })
	case ".npy":
		return disk.Write(t.Path, func(w io.Writer) error { return t.raw(w, batches) })
	default:
		return t.folder(batches)
	}
}

// each visits the images one at a time.
func (t Target) each(batches Batches, visit func(i int, x []byte) error) error {
	i, size := 0, t.Geometry.Len()
	if t.Raw() {
		size *= 4
	}
	for batch, err := range batches {
		if err != nil {
			return err
		}
		for x := range slices.Chunk(batch, size) {
			if err := visit(i, x); err != nil {
				return err
			}
			i++
		}
	}
	if i != len(t.Labels) {
		return fmt.Errorf("%d images came for %d labels", i, len(t.Labels))
	}
	return nil
}

func (t Target) grid(w io.Writer, batches Batches) error {
	count, columns := len(t.Labels), t.Columns
	if columns == 0 {
		columns = int(math.Ceil(math.Sqrt(float64(count))))
	}
	sheet := picture.NewGrid(t.Geometry.Size(), count, columns)
	err := t.each(batches, func(i int, pixels []byte) error {
		sheet.Put(sheet.Cell(i), t.Geometry.Image(pixels), 1)
		return nil
	})
	if err != nil {
		return err
	}
	return png.Encode(w, sheet.RGBA)
}

func (t Target) raw(w io.Writer, batches Batches) error {
	g := t.Geometry
	if err := npy.WriteHeader(w, npy.Float32, len(t.Labels), g.Channels, g.Height, g.Width); err != nil {
		return err
	}
	return t.each(batches, func(_ int, x []byte) error {
		_, err := w.Write(x)
		return err
	})
}

func (t Target) admBatch(w io.Writer, batches Batches) error {
	archive := zip.NewWriter(w)
	begin := func(name string, dtype npy.Type, shape ...int) (io.Writer, error) {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err != nil {
			return nil, err
		}
		return entry, npy.WriteHeader(entry, dtype, shape...)
	}
	g := t.Geometry
	entry, err := begin("arr_0.npy", npy.Uint8, len(t.Labels), g.Height, g.Width, 3)
	if err != nil {
		return err
	}
	rgb := make([]byte, 3*g.Height*g.Width)
	err = t.each(batches, func(_ int, pixels []byte) error {
		for i := range rgb { // grey is repeated
			rgb[i] = pixels[i/3*g.Channels+min(i%3, g.Channels-1)]
		}
		_, err := entry.Write(rgb)
		return err
	})
	if err != nil {
		return err
	}
	if entry, err = begin("arr_1.npy", npy.Int64, len(t.Labels)); err != nil {
		return err
	}
	labels := make([]int64, len(t.Labels))
	for i, label := range t.Labels {
		labels[i] = int64(label)
	}
	if _, err := entry.Write(tensorfile.Bytes(labels)); err != nil {
		return err
	}
	return archive.Close()
}

func imageFile(i int) string { return fmt.Sprintf("%06d.png", i) }

// folder writes labels.csv last, so its presence means that all is there.
func (t Target) folder(batches Batches) error {
	unlock, err := disk.Lock(t.Path, ".png")
	if err != nil {
		return err
	}
	defer unlock()
	labels := filepath.Join(t.Path, labelsFile)
	if err := os.Remove(labels); err != nil && !os.IsNotExist(err) {
		return disk.Describe("replace", labels, err)
	}
	table := []byte("file,label\n")
	// Each file waits for the disk, so many are written at once.
	writers, failed := errgroup.WithContext(context.Background())
	writers.SetLimit(32)
	err = t.each(batches, func(i int, pixels []byte) error {
		table = fmt.Appendf(table, "%s,%d\n", imageFile(i), t.Labels[i])
		writers.Go(func() error { return picture.Save(filepath.Join(t.Path, imageFile(i)), t.Geometry.Image(pixels)) })
		return context.Cause(failed)
	})
	if err := cmp.Or(writers.Wait(), err); err != nil {
		return err
	}
	return disk.WriteBytes(labels, table)
}
