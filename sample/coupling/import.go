package coupling

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// Files name pairs that were made elsewhere. Images and unit noise are [N,C,H,W] or
// [N,H,W,C], and labels are [N]. Images of bytes are pixels, and others are in the
// teacher's encoding.
type Files struct {
	// Images is a .npy file, or a .npz file with the arrays x, z and labels.
	Images string `toml:"images"`
	// Noise and Labels are .npy files, for what Images does not hold.
	Noise  string `toml:"noise"`
	Labels string `toml:"labels"`
}

// Arrays are open [Files] whose every value has been checked.
type Arrays struct {
	teacher      model.Description
	x, z, labels array // a teacher without classes needs no labels
	count        int
	digest       string
	closers      []func()
}

type array struct {
	*npy.Array
	name string
}

// Open reads the files through, to check them against a teacher. Close them after use.
func (f Files) Open(ctx context.Context, teacher model.Description) (*Arrays, error) {
	a := &Arrays{teacher: teacher}
	err := a.open(f)
	if err == nil {
		err = a.checkShapes()
	}
	if err == nil {
		err = a.scan(ctx)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Close closes the files.
func (a *Arrays) Close() {
	for _, c := range a.closers {
		c()
	}
}

func (a *Arrays) open(f Files) (err error) {
	var archive *npy.Archive
	if strings.EqualFold(filepath.Ext(f.Images), ".npz") {
		if archive, err = npy.OpenArchive(f.Images); err != nil {
			return err
		}
		a.closers = append(a.closers, archive.Close)
	}
	open := func(into *array, entry, path, flag string) (err error) {
		switch {
		case archive != nil && (path == "" || path == f.Images):
			into.name = entry + " in " + f.Images
			into.Array, err = archive.Array(entry)
			return err
		case path == "":
			return settings.Errorf("%s holds only images; give their %s with --%[2]s", f.Images, flag)
		}
		file, err := npy.OpenFile(path)
		if err == nil {
			*into, a.closers = array{file.Array, path}, append(a.closers, file.Close)
		}
		return err
	}
	if err := open(&a.x, imagesName, f.Images, "import"); err != nil {
		return err
	}
	if err := open(&a.z, noiseName, f.Noise, "noise"); err != nil || len(a.teacher.Classes) == 0 {
		return err
	}
	return open(&a.labels, labelsName, f.Labels, "labels")
}

func (a *Arrays) channelsFirst() []int {
	g := a.teacher.Geometry
	return []int{a.count, g.Channels, g.Height, g.Width}
}

func (a *Arrays) checkShapes() error {
	if len(a.x.Shape) > 0 {
		a.count = min(max(a.x.Shape[0], 1), MaxCount)
	}
	for _, v := range []array{a.x, a.z} {
		if !slices.Equal(v.Shape, a.channelsFirst()) && !slices.Equal(v.Shape, a.teacher.Geometry.Batch(a.count)) {
			return fmt.Errorf("%s is %v, and this teacher needs %v", v.name, gpu.Shape(v.Shape), gpu.Shape(a.channelsFirst()))
		}
		if pixels := v == a.x && v.Type == npy.Uint8 && !a.teacher.Encoding.Latent(); !pixels && v.Type[1] != 'f' {
			return fmt.Errorf("%s holds whole numbers (%s); only images of pixels may, as uint8", v.name, v.Type)
		}
	}
	if l := a.labels; l.Array != nil && !slices.Equal(l.Shape, []int{a.count}) {
		return fmt.Errorf("%s is %v, and there are %d images", l.name, gpu.Shape(l.Shape), a.count)
	}
	return nil
}

func (a *Arrays) scan(ctx context.Context) error {
	hash, step := sha256.New(), max(shardBytes/(4*a.teacher.Geometry.Len()), 1)
	for first := 0; first < a.count && ctx.Err() == nil; first += step {
		b, err := a.read(first, min(step, a.count-first))
		if err != nil {
			return err
		}
		hash.Write(tensorfile.Bytes(b.x))
		hash.Write(tensorfile.Bytes(b.z))
		fmt.Fprintln(hash, b.labels)
	}
	a.digest = hex.EncodeToString(hash.Sum(nil)[:8])
	return context.Cause(ctx)
}

// read returns count pairs, from the first on.
func (a *Arrays) read(first, count int) (b batch, err error) {
	if b.x, err = a.images(a.x, first, count); err != nil {
		return b, err
	}
	if b.z, err = a.images(a.z, first, count); err != nil {
		return b, err
	}
	values := make([]float32, count)
	if a.labels.Array != nil {
		values, err = a.labels.Rows(first, count)
	}
	if err == nil {
		b.labels, err = sample.Labels(values, first, len(a.teacher.Classes))
	}
	if err != nil {
		return b, fmt.Errorf("read %s: %w", a.labels.name, err)
	}
	return b, nil
}

func (a *Arrays) images(v array, first, count int) ([]float32, error) {
	values, err := v.Rows(first, count)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", v.name, err)
	}
	if i := slices.IndexFunc(values, unfit); i >= 0 {
		return nil, fmt.Errorf("read %s: row %d holds %v, which is not a finite float16", v.name, first+i/a.teacher.Geometry.Len(), values[i])
	}
	if v.Type == npy.Uint8 {
		for i, pixel := range values {
			values[i] = model.FromPixel(byte(pixel))
		}
	}
	if slices.Equal(v.Shape, a.channelsFirst()) {
		values = a.teacher.Geometry.ChannelsLast(values)
	}
	return values, nil
}
