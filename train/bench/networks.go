package bench

import (
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/model/sit"
	"github.com/remeanflow/remeanflow/model/vae"
)

// A Network is one that is measured.
type Network struct {
	Name string
	// Teacher builds it. Its weights are random, unless it is [Options.Model].
	Teacher func() (*model.Model, error)
}

// Networks lists those of the options' size.
func (o Options) Networks() []Network {
	if o.Model != nil {
		return []Network{{"model", func() (*model.Model, error) { return o.Model, nil }}}
	}
	named := func(name string, network model.Network, path model.Path, g model.Geometry, classes int) Network {
		return Network{name, func() (*model.Model, error) {
			m, err := model.New(network, model.Description{Geometry: g, Classes: model.Numbered(classes), Encoding: model.Pixels(), Path: path}, 0)
			if err != nil {
				return nil, err
			}
			return m, scramble(&m.Parameters)
		}}
	}
	if o.Full {
		pixels, latents := model.Geometry{Height: 64, Width: 64, Channels: 3}, model.Geometry{Height: 32, Width: 32, Channels: 4}
		xl := sit.Sizes()["xl"]
		xl.LearnSigma = true
		return []Network{named("edm2-s", edm2.Sizes()["s"].For(pixels), edm2.Path(), pixels, 1000), named("sit-xl/2", xl, sit.Path(), latents, 1000)}
	}
	g, tiny := model.Geometry{Height: 28, Width: 28, Channels: 1}, sit.Sizes()["tiny"]
	tiny.Patch = 4
	return []Network{
		named("mlp", mlp.Network{Width: 96, Depth: 3}, mlp.Path(), g, 10),
		named("edm2-tiny", edm2.Sizes()["tiny"].For(g), edm2.Path(), g, 10),
		named("sit-tiny/4", tiny, sit.Path(), g, 10),
	}
}

// autoencoder is Stable Diffusion's, or a small one, with a latent model for it.
func (o Options) autoencoder() (*vae.VAE, model.Description, error) {
	n, side := vae.Network{Widths: []int{32, 64}, Blocks: 1, Groups: 8, Latents: 4}, 16
	if o.Full {
		n, side = vae.Network{Widths: []int{128, 256, 512, 512}, Blocks: 2, Groups: 32, Latents: 4}, 32
	}
	v, err := vae.New(n)
	if err == nil {
		err = scramble(&v.Parameters)
	}
	return v, model.Description{Geometry: model.Geometry{Height: side, Width: side, Channels: 4}, Encoding: sit.LatentEncoding()}, err
}

// scramble makes every weight noise that keeps activations' size. Fresh networks
// have layers of zeros, which would hide a wrong answer.
func scramble(p *model.Parameters) error {
	shapes := map[string]gpu.Shape{}
	for _, param := range p.Params() {
		shapes[param.Name] = param.Shape
	}
	return p.Use(model.Tensors{Shapes: shapes, Read: func(name string) ([]float32, error) {
		shape := shapes[name]
		x, scale := noise(shape.Len()), float32(0.5)
		if len(shape) > 1 {
			scale = float32(1 / math.Sqrt(float64(shape[1:].Len())))
		}
		for i := range x {
			x[i] *= scale
		}
		return x, nil
	}})
}
