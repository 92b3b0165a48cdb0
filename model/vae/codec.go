package vae

import (
	"context"
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// A Codec turns one latent model's values into pictures, and back. It is for one
// goroutine at a time.
type Codec struct {
	vae      *VAE
	encoding model.Encoding
	latents  model.Geometry
	arena    *gpu.Arena
	set      *gpu.Set

	encode, decode *pass // each compiled at its first use
}

// A pass is a plan from one array to another.
type pass struct {
	in, out *gpu.Array
	plan    *gpu.Plan
}

// Pictures is the size of the pictures behind a model, or an error if the model
// cannot use this VAE.
func (v *VAE) Pictures(d model.Description) (model.Geometry, error) {
	g := d.Geometry
	if !d.Encoding.Latent() {
		return g, errors.New("this model works on pixels, and takes no VAE")
	}
	if g.Channels != v.Latents {
		return g, fmt.Errorf("the model's latents have %d channels, and the VAE's have %d", g.Channels, v.Latents)
	}
	return model.Geometry{Height: g.Height * v.Factor(), Width: g.Width * v.Factor(), Channels: colours}, nil
}

// NewCodec uploads the VAE for a model. Close the codec after use.
func (v *VAE) NewCodec(ctx context.Context, e *gpu.Engine, d model.Description) (_ *Codec, err error) {
	if _, err := v.Pictures(d); err != nil {
		return nil, err
	}
	c := &Codec{vae: v, encoding: d.Encoding, latents: d.Geometry, arena: e.NewArena()}
	if c.set, err = v.Resident(ctx, c.arena); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close frees the codec's device memory.
func (c *Codec) Close() { c.arena.Release() }

// Decode returns the RGB bytes [H,W,3] of one image's values [h,w,C].
func (c *Codec) Decode(ctx context.Context, x []float32) ([]byte, error) {
	picture, err := c.run(ctx, &c.decode, x, c.latents, func(w model.Weights, x *gpu.Tensor) *gpu.Tensor {
		g := x.Graph()
		return c.vae.Decode(w, x.Sub(g.Table(c.encoding.Bias)).Div(g.Table(c.encoding.Scale)))
	})
	if !c.encoding.UnitRange {
		return model.ToPixels(picture), err
	}
	pixels := make([]byte, len(picture))
	for i, v := range picture {
		pixels[i] = byte(255 * min(max(v, 0), 1))
	}
	return pixels, err
}

// Encode returns the means and then the standard deviations of one picture's
// latents, as [h,w,2C], before the model's scale and bias.
func (c *Codec) Encode(ctx context.Context, pixels []byte) ([]float32, error) {
	x, f := make([]float32, len(pixels)), c.vae.Factor()
	model.FromPixels(x, pixels)
	size := model.Geometry{Height: c.latents.Height * f, Width: c.latents.Width * f, Channels: colours}
	return c.run(ctx, &c.encode, x, size, func(w model.Weights, x *gpu.Tensor) *gpu.Tensor {
		if c.encoding.UnitRange {
			x = x.Shift(1).Scale(0.5)
		}
		moments, n := c.vae.Encode(w, x), c.vae.Latents
		return moments.Slice(3, 0, n).Concat(3, moments.Slice(3, n, n).Clamp(-30, 20).Scale(0.5).Exp())
	})
}

func (c *Codec) run(ctx context.Context, cached **pass, x []float32, size model.Geometry,
	forward func(model.Weights, *gpu.Tensor) *gpu.Tensor,
) (_ []float32, err error) {
	if *cached == nil {
		g := c.arena.Engine().NewGraph()
		p := &pass{in: c.arena.Floats(size.Batch(1)...)}
		y := forward(c.vae.Frozen(g, c.set), g.Read(p.in))
		p.out = c.arena.Floats(y.Shape()...)
		g.Write(p.out, y)
		if p.plan, err = c.arena.Compile(ctx, g); err != nil {
			return nil, fmt.Errorf("the VAE: %w", err)
		}
		*cached = p
	}
	p := *cached
	if err := p.in.Upload(x); err != nil {
		return nil, err
	}
	if err := p.plan.Run(ctx); err != nil {
		return nil, err
	}
	return p.out.Download(ctx)
}
