package eval

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample/score"
	"github.com/remeanflow/remeanflow/train/data"
)

// keptReal is the number of real images that KID, precision, recall and agreement use.
const keptReal = 10_000

// A Reference is real images or their statistics, ready to score samples against.
type Reference struct {
	Options
	gaussian score.Gaussian
	summary            // zero without images
	set      *data.Set // nil without images
	vae      *vae.VAE
	close    func()
}

// A summary is what scoring needs of real images. It is kept in the cache.
type summary struct {
	Count            int
	Mean, Covariance []float64        // with Inception
	Components       score.Components // without
	Thumbnail        model.Geometry
	Kept             kept
}

// kept is what is held of some of a set's images.
type kept struct {
	Features, Thumbnails []float32
	Labels               []int
}

// Open reads images, cropped to a size, or statistics. Close the reference after use.
func (o Options) Open(ctx context.Context, path string, size image.Point) (*Reference, error) {
	published, err := readStatistics(path)
	if err != nil {
		return nil, err
	}
	if published != nil {
		if o.Resize = cmp.Or(o.Resize, published.Resize); !published.HasImages || size == (image.Point{}) {
			return &Reference{Options: o, gaussian: published.Gaussian, close: func() {}}, nil
		}
	}
	if size == (image.Point{}) {
		if size, err = sizeOf(ctx, path); err != nil {
			return nil, err
		}
	}
	set, err := data.Options{Size: size, Note: o.Note, Progress: o.progress("decode")}.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	r, err := o.Of(ctx, set, nil, set.Len())
	if err != nil {
		set.Close()
		return nil, err
	}
	if r.close = set.Close; published != nil && o.Inception != nil { // the images are only some of the set
		r.gaussian = published.Gaussian
	}
	return r, nil
}

// sizeOf is the size that the pictures at a path share.
func sizeOf(ctx context.Context, path string) (image.Point, error) {
	for p, err := range (data.Options{}).Stream(ctx, path) {
		return p.Size(), err
	}
	return image.Point{}, fmt.Errorf("%s holds no pictures", path)
}

// Of makes a reference from at most so many of a set's images. Latents need v. Keep the
// set open while the reference is used.
func (o Options) Of(ctx context.Context, set *data.Set, v *vae.VAE, most int) (_ *Reference, err error) {
	o.Resize = cmp.Or(o.Resize, inception.PyTorch)
	r := &Reference{Options: o, set: set, vae: v, close: func() {}}
	count, networks := min(most, set.Len()), ""
	if o.Inception != nil {
		if networks, err = o.Inception.Checksum(ctx); err != nil {
			return nil, err
		}
		networks += string(o.Resize)
	}
	if set.Encoding.Latent() {
		if v == nil {
			return nil, settings.Errorf("the reference is latents; give the pictures, or their statistics")
		}
		decoder, err := v.Checksum(ctx)
		if err != nil {
			return nil, err
		}
		networks += decoder
	}
	// The cache only saves time, so its faults are ignored.
	path, cacheErr := disk.Cache("references", fmt.Sprintf("1-%s-%d-%d-%s.gob", set.Digest(), set.Geometry().Len(), count, networks))
	var known bool
	r.summary, known = disk.Recall[summary](path)
	everywhere, err := ranks.Exchange(o.Ranks, known)
	if err != nil {
		return nil, err
	}
	if slices.Contains(everywhere, false) {
		if r.summary, err = r.summarise(ctx, count); err != nil {
			return nil, err
		}
		if cacheErr == nil {
			_ = disk.Remember(path, r.summary)
		}
	}
	if r.gaussian = (score.Gaussian{Mean: r.Mean}); o.Inception == nil {
		r.gaussian = r.Components.Gaussian()
	} else {
		r.gaussian.Covariance = mat.NewSymDense(len(r.Mean), r.Covariance)
	}
	return r, nil
}

// Close closes the images.
func (r *Reference) Close() { r.close() }

func (r *Reference) summarise(ctx context.Context, count int) (s summary, err error) {
	pass := pass{Options: r.Options, stage: "reference", total: count, keep: func(i int) bool {
		return count <= keptReal || i*keptReal/count != (i+1)*keptReal/count
	}}
	g, err := pass.run(ctx, r.pictures(ctx, count))
	if err != nil {
		return s, err
	}
	if s = (summary{Count: count, Thumbnail: pass.thumbnail, Kept: pass.kept}); r.Inception != nil {
		s.Mean, s.Covariance = g.Mean, g.Covariance.RawSymmetric().Data
		return s, nil
	}
	s.Components, err = g.Components(64)
	return s, err
}
