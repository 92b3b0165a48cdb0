// Package data reads images: to train on, to make real pairs from, and to score.
package data

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/train/data/fashion"
)

// Builtin is the path of the 5,000 Fashion-MNIST images inside the program.
const Builtin = "builtin:fashion-mnist"

// ErrNotCached means that a data set is there, and would take decoding.
var ErrNotCached = errors.New("the data has not been decoded yet")

// Options say what pictures are made into. They do not apply to a set of latents.
type Options struct {
	// Size is what pictures are cropped and resized to. If it is zero, those of one size
	// up to 128×128 keep it, and others become 32×32.
	Size image.Point
	// Channels is 1 for grey or 3 for RGB. If it is 0, a set that is all grey gets 1.
	Channels int
	// Flip mirrors half of the examples.
	Flip bool
	// Latents, if set, takes the pictures through a VAE.
	Latents *Latents
	// LatentsOnly refuses pictures, before any is decoded.
	LatentsOnly bool
	// CachedOnly gives [ErrNotCached] for pictures that have not been decoded yet.
	CachedOnly bool

	// Note, if set, is told of skipped files and of assumptions, a line at a time.
	Note func(string)
	// Progress, if set, is called while the cache is built. The total may be 0, if unknown.
	Progress func(done, total int)
}

// Latents say how pictures become latents.
type Latents struct {
	Engine   *gpu.Engine
	VAE      *vae.VAE
	Encoding model.Encoding
	// Mirrors encodes each picture's mirror image too, as Flip does.
	Mirrors bool
}

func (o Options) note(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// A Set is images of one size, with or without labels. It implements train.Source and
// coupling.Images, and is safe for concurrent use.
type Set struct {
	Classes []string
	// Encoding is how the images become a network's values. For latents, its
	// scale and bias may be replaced by a model's own.
	Encoding model.Encoding

	geometry model.Geometry
	labels   []int32
	digest   string
	flip     bool
	mirrors  bool // latents have been encoded with them
	// read returns an image's values or, for latents, their means and deviations [h,w,2C].
	// It heeds mirrored only for latents.
	read  func(i int, mirrored bool) ([]float32, error)
	close func()
}

// Open is [Options.Open] with the defaults.
func Open(ctx context.Context, path string) (*Set, error) { return Options{}.Open(ctx, path) }

// Open reads a data set, which is one of:
//
//   - pictures in a folder, a zip file or a tar file, labelled by their folders, by a
//     table or not at all;
//   - CIFAR-10's binary files, or an EDM2 data set of pixels or latents, likewise;
//   - a .npy or .npz file;
//   - an IDX file of images with its labels beside it, or a folder that holds
//     those, of which the training pair is taken;
//   - [Builtin].
//
// Pictures are decoded once, into the cache. Close the set after use.
func (o Options) Open(ctx context.Context, path string) (s *Set, err error) {
	src, err := openSource(ctx, path)
	if err != nil {
		return nil, err
	}
	if o.LatentsOnly && src.walk != nil {
		src.close()
		return nil, fmt.Errorf("%s holds pictures, and the model is for latents; give its VAE with --vae", path)
	}
	if s = src.ready; s == nil || !s.Encoding.Latent() && !o.suits(s.geometry) {
		defer src.close()
		if s, err = o.cached(ctx, src); err != nil {
			return nil, err
		}
	}
	if s.flip = o.Flip; s.flip && !s.HasMirrors() {
		s.Close()
		return nil, fmt.Errorf("%s holds latents, which cannot be flipped; give the pictures and --vae", path)
	}
	return s, nil
}

// suits reports whether pictures of a size can be used as they are.
func (o Options) suits(g model.Geometry) bool {
	return o.Latents == nil && (o.Size == image.Point{} || o.Size == g.Size()) && (o.Channels == 0 || o.Channels == g.Channels)
}

func openSource(ctx context.Context, path string) (*source, error) {
	if path == Builtin {
		return openIDX(fashion.Files(), "fashion-mnist", fashion.ImagesFile)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, disk.Describe("read", path, err)
	}
	if info.IsDir() {
		if names, _ := fs.Glob(os.DirFS(path), "*train-images*idx*"); len(names) > 0 { // the pattern is valid
			return openIDX(os.DirFS(path), path, names[0])
		}
		return openTree(ctx, os.DirFS(path), path, func() {})
	}
	switch name := strings.ToLower(info.Name()); filepath.Ext(name) {
	case ".zip":
		return openZip(ctx, path)
	case ".npy", ".npz":
		return openArrays(path, info)
	case ".bin":
		return openCIFAR(path, info), nil
	case ".tar", ".tgz", ".gz":
		if !strings.HasSuffix(name, ".gz") || strings.HasSuffix(name, ".tar.gz") {
			return openTar(path, info), nil
		}
	}
	return openIDX(os.DirFS(filepath.Dir(path)), filepath.Dir(path), filepath.Base(path))
}

// Close closes the files behind the images.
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
func (s *Set) Digest() string {
	if s.flip {
		return s.digest + " flipped"
	}
	return s.digest
}

// Label is image i's class, or 0 in a set without classes.
func (s *Set) Label(i int) int { return int(s.labels[i]) }

// HasMirrors is false for latents whose pictures' mirrors have not been encoded.
func (s *Set) HasMirrors() bool { return s.mirrors || !s.Encoding.Latent() }

// Example fills x with image i, and returns its label. Whether it is flipped, and how a
// latent is drawn around its mean, differ from visit to visit.
func (s *Set) Example(i int, visit uint64, x []float32) (label int, err error) {
	key := random.Key{Seed: visit, Purpose: random.Latents.Part(1), Index: uint64(i)}
	return s.Label(i), s.fill(i, visit, s.flip && key.Uniform(0)[0] < 0.5, x)
}

// Image fills x with image i or its mirror image, the same every time.
func (s *Set) Image(i int, mirrored bool, x []float32) error {
	if mirrored {
		return s.fill(i, 1, true, x)
	}
	return s.fill(i, 0, false, x)
}

func (s *Set) fill(i int, visit uint64, mirrored bool, x []float32) error {
	values, err := s.read(i, mirrored)
	if err != nil {
		return err
	}
	if s.Encoding.Latent() {
		drawLatent(x, values, s.Encoding, random.Key{Seed: visit, Purpose: random.Latents, Index: uint64(i)})
	} else if copy(x, values); mirrored {
		mirror(x, s.geometry)
	}
	return nil
}

func mirror(x []float32, g model.Geometry) {
	for y := range g.Height {
		row := x[y*g.Width*g.Channels:]
		for left, right := 0, (g.Width-1)*g.Channels; left < right; left, right = left+g.Channels, right-g.Channels {
			for c := range g.Channels {
				row[left+c], row[right+c] = row[right+c], row[left+c]
			}
		}
	}
}
