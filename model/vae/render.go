package vae

import (
	"context"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// PicturesOf is the size of any model's pictures. A latent model needs v, and others
// ignore it.
func PicturesOf(d model.Description, v *VAE) (model.Geometry, error) {
	switch c := d.Geometry.Channels; {
	case d.Encoding.Latent() && v == nil:
		return d.Geometry, settings.Errorf("this model makes latents, so pictures need its VAE: give --vae DIR, " +
			"or --vae sd-vae-ft-mse to download that of the published models")
	case d.Encoding.Latent():
		return v.Pictures(d)
	case c != 1 && c != colours:
		return d.Geometry, settings.Errorf("images of %d channels are neither grey nor RGB; write a .npy file", c)
	}
	return d.Geometry, nil
}

// A Renderer turns any model's values into pictures.
type Renderer struct {
	model.Geometry          // of the pictures
	decoder        *Decoder // nil for pixels
}

// NewRenderer is for the pictures of [PicturesOf]. Close it after use.
func NewRenderer(ctx context.Context, e *gpu.Engine, d model.Description, v *VAE) (r Renderer, err error) {
	if r.Geometry, err = PicturesOf(d, v); err == nil && d.Encoding.Latent() {
		r.decoder, err = v.NewDecoder(ctx, e, d)
	}
	return r, err
}

// Render returns the bytes of some images.
func (r Renderer) Render(ctx context.Context, x []float32) (pixels []byte, err error) {
	if r.decoder == nil {
		return model.ToPixels(x), nil
	}
	for image := range slices.Chunk(x, r.decoder.in.Shape().Len()) {
		picture, err := r.decoder.Decode(ctx, image)
		if err != nil {
			return nil, err
		}
		pixels = append(pixels, picture...)
	}
	return pixels, nil
}

// Close frees any device memory.
func (r Renderer) Close() {
	if r.decoder != nil {
		r.decoder.Close()
	}
}
