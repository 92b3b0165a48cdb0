package data

import (
	"context"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/vae"
)

// A View is a set as a given model sees it. It implements train.Source and
// coupling.Images.
type View struct {
	set   *Set
	model model.Description
	// encode is nil unless the set's pictures go through a VAE.
	encode  func(picture []float32) (moments []float32, err error)
	encoder *vae.Encoder // nil until it is used
}

// For fits the set to a model. Pictures for a latent model go through v, which may
// otherwise be nil. Close the view after use, and then the set.
func (s *Set) For(ctx context.Context, e *gpu.Engine, d model.Description, v *vae.VAE) (_ *View, err error) {
	view, want := &View{set: s, model: d}, d.Geometry
	switch classes := len(d.Classes); {
	case classes > 0 && len(s.Classes) > classes:
		return nil, fmt.Errorf("the data has %d classes, and the model has %d", len(s.Classes), classes)
	case classes > 0 && len(s.Classes) == 0 && !d.NullClass:
		return nil, fmt.Errorf("the data has no labels, and the model needs one of %d classes for each image", classes)
	case s.Encoding.Kind == d.Encoding.Kind:
		s.Encoding.Scale, s.Encoding.Bias = d.Encoding.Scale, d.Encoding.Bias
	case s.Encoding.Latent():
		return nil, fmt.Errorf("the data is latents, and the model is for pixels of %v", want)
	case v == nil:
		return nil, fmt.Errorf("the data is pixels, and the model is for latents of %v; give its VAE with --vae", want)
	default:
		if want, err = v.Pictures(d); err != nil {
			return nil, err
		}
		view.encode = func(picture []float32) (_ []float32, err error) {
			if view.encoder == nil {
				if view.encoder, err = v.NewEncoder(ctx, e, d); err != nil {
					return nil, err
				}
			}
			return view.encoder.Encode(ctx, picture)
		}
	}
	if s.geometry != want {
		return nil, fmt.Errorf("the data is %s of %v, and the model needs %v", s.Encoding.Kind, s.geometry, want)
	}
	return view, nil
}

// Close frees the view's device memory.
func (v *View) Close() {
	if v.encoder != nil {
		v.encoder.Close()
	}
}

// Len is the number of images.
func (v *View) Len() int { return v.set.Len() }

// Geometry is the model's.
func (v *View) Geometry() model.Geometry { return v.model.Geometry }

// Digest identifies the images and their labels.
func (v *View) Digest() string { return v.set.digest }

// Label is the null class if either the set or the model has no classes.
func (v *View) Label(i int) int {
	if len(v.set.Classes) == 0 || len(v.model.Classes) == 0 {
		return len(v.model.Classes)
	}
	return int(v.set.labels[i])
}

// HasMirrors is false for latents, whose mirror is not that of their picture.
func (v *View) HasMirrors() bool { return !v.set.Encoding.Latent() }

// Example is like [Set.Example].
func (v *View) Example(i int, visit uint64, x []float32) (label int, err error) {
	return v.Label(i), v.read(i, visit, false, x)
}

// Image fills x with image i or its mirror image, the same every time.
func (v *View) Image(i int, mirrored bool, x []float32) error {
	if mirrored {
		return v.read(i, 1, true, x)
	}
	return v.read(i, 0, false, x)
}

func (v *View) read(i int, visit uint64, mirrored bool, x []float32) error {
	picture := x
	if v.encode != nil {
		picture = make([]float32, v.set.geometry.Len())
	}
	if err := v.set.read(i, visit, picture); err != nil {
		return err
	}
	if mirrored {
		mirror(picture, v.set.geometry)
	}
	if v.encode == nil {
		return nil
	}
	moments, err := v.encode(picture)
	if err == nil {
		drawLatent(x, moments, v.model.Encoding, latentKey(i, visit))
	}
	return err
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

func latentKey(i int, visit uint64) random.Key {
	return random.Key{Seed: visit, Purpose: random.Latents, Index: uint64(i)}
}

// drawLatent fills x [h,w,C] with scale·(mean + deviation·ε) + bias, from the means
// and deviations [h,w,2C].
func drawLatent(x, moments []float32, e model.Encoding, key random.Key) {
	var noise [4]float64
	for i, channels := 0, len(e.Scale); i < len(x); i++ {
		if i%4 == 0 {
			noise = key.Normal(uint32(i / 4))
		}
		c := i % channels
		mean, deviation := moments[2*i-c], moments[2*i-c+channels]
		x[i] = e.Scale[c]*(mean+deviation*float32(noise[i%4])) + e.Bias[c]
	}
}
