package data

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"iter"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/model"
)

// A source is a data set as it lies on disk. It can be read only in order, since it
// may be one compressed stream.
type source struct {
	where string
	stamp string // changes whenever the contents do
	total int    // entries, or 0 if that is unknown
	walk  iter.Seq2[entry, error]
	close func()

	// ready is set if the source can be used without the cache.
	ready *Set
	// classes names the entries' own labels, if it is known.
	classes []string
	// tables are the files that may hold labels, as far as the walk has come.
	tables map[string][]byte
}

// An entry is what may be a picture.
type entry struct {
	name  string
	label int // or noLabel, if its name or a table must tell
	// take must be called before the walk goes on. What it returns can be called later.
	take func() decoder
}

type decoder = func() (*image.RGBA, error)

const noLabel = -1

func fileStamp(info fs.FileInfo) string {
	return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano())
}

// raw is an entry whose pixels are at hand.
func raw(name string, label int, g model.Geometry, pixels []byte) entry {
	return entry{name, label, func() decoder {
		return func() (*image.RGBA, error) { return picture.RGBA(g.Image(pixels)), nil }
	}}
}

// A decoded is an entry with its RGB bytes, or the reason that it has none.
type decoded struct {
	entry
	rgb []byte
	err error
}

// foreign reports whether the entry is not meant to be a picture at all.
func (d decoded) foreign() bool {
	endings := []string{".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic", ".avif", ".jxl"}
	return errors.Is(d.err, image.ErrFormat) && !slices.Contains(endings, strings.ToLower(path.Ext(d.name)))
}

// A reader decodes a source's entries on every core.
type reader struct {
	next func() (entry, error, bool)
	stop func()
	size image.Point
}

func (s *source) read(size image.Point) reader {
	next, stop := iter.Pull2(s.walk)
	return reader{next, stop, size}
}

// take decodes up to n entries. There are fewer only at the end.
func (r reader) take(ctx context.Context, n int) (all []*decoded, err error) {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	defer workers.Wait() //nolint:errcheck // each keeps its own error
	for len(all) < n && ctx.Err() == nil {
		e, err, ok := r.next()
		if err != nil || !ok {
			return all, err
		}
		d, decode := &decoded{entry: e}, e.take()
		all = append(all, d)
		workers.Go(func() error {
			var img *image.RGBA
			if img, d.err = decode(); d.err == nil {
				d.rgb = picture.Fit(img, r.size)
			}
			return nil
		})
	}
	return all, context.Cause(ctx)
}

// commonSize is that of the first few pictures, or zero if they differ.
func (s *source) commonSize() (size image.Point, err error) {
	const enough = 64
	seen := 0
	for e, err := range s.walk {
		if err != nil {
			return size, err
		}
		img, err := e.take()()
		if err != nil {
			continue // it will be listed
		}
		if seen > 0 && img.Rect.Size() != size {
			return image.Point{}, nil
		}
		if size, seen = img.Rect.Size(), seen+1; seen == enough {
			break
		}
	}
	return size, nil
}

// Stream reads pictures once, in order, with no cache. They keep the size that the first
// few share. Only arrays give labels, and others −1.
func (o Options) Stream(ctx context.Context, path string) iter.Seq2[model.Picture, error] {
	return func(yield func(model.Picture, error) bool) {
		if err := o.stream(ctx, path, func(p model.Picture) bool { return yield(p, nil) }); err != nil {
			yield(model.Picture{}, err)
		}
	}
}

func (o Options) stream(ctx context.Context, path string, yield func(model.Picture) bool) error {
	src, err := openSource(ctx, path)
	if err != nil {
		return err
	}
	defer src.close()
	if src.walk == nil {
		return fmt.Errorf("%s holds latents, not pictures", path)
	}
	size, err := src.commonSize()
	if err != nil {
		return err
	}
	if size == (image.Point{}) {
		return fmt.Errorf("%s does not hold pictures of one size", path)
	}
	r := src.read(size)
	defer r.stop()
	var skipped skipList
	for {
		batch, err := r.take(ctx, batchSize)
		if err != nil || len(batch) == 0 {
			for _, line := range skipped.summary(path, "") {
				o.note("%s", line)
			}
			return err
		}
		for _, d := range batch {
			if d.err != nil {
				skipped = append(skipped, skipOf(d))
			} else if !yield(model.Picture{Geometry: rgb(size), Pixels: d.rgb, Label: d.label}) {
				return nil
			}
		}
	}
}

// batchSize is the number of pictures in memory at once.
const batchSize = 256

func rgb(size image.Point) model.Geometry {
	return model.Geometry{Height: size.Y, Width: size.X, Channels: 3}
}

// A skip is a file that was left out.
type skip struct {
	Name, Reason string
	Foreign      bool // it is not meant to be a picture
}

func skipOf(d *decoded) skip { return skip{d.name, d.err.Error(), d.foreign()} }

type skipList []skip

// summary counts and names the files, and points to the whole list if it has a path.
func (l skipList) summary(where, list string) (lines []string) {
	const named = 3
	for _, foreign := range []bool{false, true} {
		var some []string
		count := 0
		for _, s := range l {
			if s.Foreign != foreign {
				continue
			}
			if count++; foreign && count <= named {
				some = append(some, fmt.Sprintf("%q", s.Name))
			} else if !foreign && (count <= named || list == "") {
				some = append(some, fmt.Sprintf("%q (%s)", s.Name, s.Reason))
			}
		}
		if count > len(some) && list != "" {
			some = append(some, "and more, listed in "+list)
		}
		if what := map[bool]string{false: "cannot be used", true: "are not pictures"}[foreign]; count > 0 {
			lines = append(lines, fmt.Sprintf("left out %d of the files in %s, which %s: %s", count, where, what, strings.Join(some, ", ")))
		}
	}
	return lines
}
