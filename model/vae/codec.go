package vae

import (
	"context"
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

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

// A Decoder turns one latent model's values into pictures. It is for one goroutine
// at a time.
type Decoder struct {
	pass
	unitRange bool
}

// NewDecoder compiles the decoder for a model. Close it after use, and then the VAE.
func (v *VAE) NewDecoder(ctx context.Context, e *gpu.Engine, d model.Description) (*Decoder, error) {
	if _, err := v.Pictures(d); err != nil {
		return nil, err
	}
	p, err := newPass(ctx, e, d.Geometry, func(x *gpu.Tensor) *gpu.Tensor {
		g := x.Graph()
		return v.Decode(v.Frozen(g), x.Sub(g.Table(d.Encoding.Bias)).Div(g.Table(d.Encoding.Scale)))
	})
	return &Decoder{p, d.Encoding.UnitRange}, err
}

// Decode returns the RGB bytes [H,W,3] of one image's values [h,w,C].
func (d *Decoder) Decode(ctx context.Context, x []float32) ([]byte, error) {
	picture, err := d.run(ctx, x)
	if !d.unitRange {
		return model.ToPixels(picture), err
	}
	pixels := make([]byte, len(picture))
	for i, v := range picture {
		pixels[i] = byte(255 * min(max(v, 0), 1))
	}
	return pixels, err
}

// An Encoder turns pictures into one model's latents. It is for one goroutine at a time.
type Encoder struct{ pass }

// NewEncoder compiles the encoder for a model. Close it after use, and then the VAE.
func (v *VAE) NewEncoder(ctx context.Context, e *gpu.Engine, d model.Description) (*Encoder, error) {
	pictures, err := v.Pictures(d)
	if err != nil {
		return nil, err
	}
	p, err := newPass(ctx, e, pictures, func(x *gpu.Tensor) *gpu.Tensor {
		if d.Encoding.UnitRange {
			x = x.Shift(1).Scale(0.5)
		}
		moments, n := v.Encode(v.Frozen(x.Graph()), x), v.Latents
		return moments.Slice(3, 0, n).Concat(3, moments.Slice(3, n, n).Clamp(-30, 20).Scale(0.5).Exp())
	})
	return &Encoder{p}, err
}

// Encode takes a picture [H,W,3] in [−1, 1]. It returns the means and then the
// standard deviations of its latents, as [h,w,2C], before the model's scale and bias.
func (e *Encoder) Encode(ctx context.Context, x []float32) ([]float32, error) { return e.run(ctx, x) }

// A pass is a plan from one image to another.
type pass struct {
	arena   *gpu.Arena
	in, out *gpu.Array
	plan    *gpu.Plan
}

func newPass(ctx context.Context, e *gpu.Engine, size model.Geometry, forward func(*gpu.Tensor) *gpu.Tensor) (p pass, err error) {
	g := e.NewGraph()
	p.arena = e.NewArena()
	p.in = p.arena.Floats(size.Batch(1)...)
	y := forward(g.Read(p.in))
	p.out = p.arena.Floats(y.Shape()...)
	g.Write(p.out, y)
	if p.plan, err = p.arena.Compile(ctx, g); err != nil {
		p.Close()
		return p, fmt.Errorf("the VAE: %w", err)
	}
	return p, nil
}

// Plans is the one plan, for profiling.
func (p pass) Plans() []*gpu.Plan { return []*gpu.Plan{p.plan} }

// Close frees the device memory.
func (p pass) Close() { p.arena.Release() }

func (p pass) run(ctx context.Context, x []float32) ([]float32, error) {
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
