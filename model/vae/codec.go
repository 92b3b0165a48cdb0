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
	pictures model.Geometry
	arena    *gpu.Arena

	decode *pass
	encode *pass // nil until it is used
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

// NewCodec compiles the decoder for a model, so that a picture that is too large
// fails before any is sampled. Close the codec after use, and then the VAE.
func (v *VAE) NewCodec(ctx context.Context, e *gpu.Engine, d model.Description) (_ *Codec, err error) {
	pictures, err := v.Pictures(d)
	if err != nil {
		return nil, err
	}
	c := &Codec{vae: v, encoding: d.Encoding, latents: d.Geometry, pictures: pictures, arena: e.NewArena()}
	if c.decode, err = c.compile(ctx, c.latents, c.decoder); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close frees the codec's device memory.
func (c *Codec) Close() { c.arena.Release() }

func (c *Codec) decoder(w model.Weights, x *gpu.Tensor) *gpu.Tensor {
	g := x.Graph()
	return c.vae.Decode(w, x.Sub(g.Table(c.encoding.Bias)).Div(g.Table(c.encoding.Scale)))
}

// Decode returns the RGB bytes [H,W,3] of one image's values [h,w,C].
func (c *Codec) Decode(ctx context.Context, x []float32) ([]byte, error) {
	picture, err := c.decode.run(ctx, x)
	if !c.encoding.UnitRange {
		return model.ToPixels(picture), err
	}
	pixels := make([]byte, len(picture))
	for i, v := range picture {
		pixels[i] = byte(255 * min(max(v, 0), 1))
	}
	return pixels, err
}

func (c *Codec) encoder(w model.Weights, x *gpu.Tensor) *gpu.Tensor {
	if c.encoding.UnitRange {
		x = x.Shift(1).Scale(0.5)
	}
	moments, n := c.vae.Encode(w, x), c.vae.Latents
	return moments.Slice(3, 0, n).Concat(3, moments.Slice(3, n, n).Clamp(-30, 20).Scale(0.5).Exp())
}

// Encode returns the means and then the standard deviations of one picture's
// latents, as [h,w,2C], before the model's scale and bias.
func (c *Codec) Encode(ctx context.Context, pixels []byte) (_ []float32, err error) {
	if c.encode == nil {
		if c.encode, err = c.compile(ctx, c.pictures, c.encoder); err != nil {
			return nil, err
		}
	}
	x := make([]float32, len(pixels))
	model.FromPixels(x, pixels)
	return c.encode.run(ctx, x)
}

func (c *Codec) compile(ctx context.Context, size model.Geometry, forward func(model.Weights, *gpu.Tensor) *gpu.Tensor) (*pass, error) {
	g, in := c.arena.Engine().NewGraph(), c.arena.Floats(size.Batch(1)...)
	y := forward(c.vae.Frozen(g), g.Read(in))
	out := c.arena.Floats(y.Shape()...)
	g.Write(out, y)
	plan, err := c.arena.Compile(ctx, g)
	if err != nil {
		return nil, fmt.Errorf("the VAE: %w", err)
	}
	return &pass{in, out, plan}, nil
}

func (p *pass) run(ctx context.Context, x []float32) ([]float32, error) {
	if err := p.in.Upload(x); err != nil {
		return nil, err
	}
	if err := p.plan.Run(ctx); err != nil {
		return nil, err
	}
	y, err := p.out.Download(ctx)
	if err == nil && !model.Finite(y) {
		return nil, errors.New("the VAE's output is not finite: its weights are damaged")
	}
	return y, err
}
