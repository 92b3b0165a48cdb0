package vae

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// A VAE is the network with its weights. Close it after use.
type VAE struct {
	Network
	model.Parameters
}

// Import joins a diffusers config.json to its tensors.
func Import(config []byte, t model.Tensors) (*VAE, error) {
	c := struct {
		Network
		Activation string `json:"act_fn"`
	}{Network{Groups: 32, Latents: 4}, "silu"}
	if err := json.Unmarshal(config, &c); err != nil {
		return nil, fmt.Errorf("its config.json is damaged: %w", err)
	}
	n := c.Network
	err := cmp.Or(
		settings.OneOf("act_fn", c.Activation, "silu", "swish"),
		settings.InRange("the length of block_out_channels", len(n.Widths), 1, 8),
		settings.InRange("layers_per_block", n.Blocks, 1, 16),
		settings.InRange("norm_num_groups", n.Groups, 1, 4096),
		settings.InRange("latent_channels", n.Latents, 1, 4096))
	for _, width := range n.Widths {
		if err = cmp.Or(err, settings.InRange("a width in block_out_channels", width, 1, 8192)); err == nil && width%n.Groups != 0 {
			err = fmt.Errorf("norm_num_groups, %d, does not divide the width %d", n.Groups, width)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("in its config.json, %s", err.Error())
	}
	v, err := New(n)
	if err != nil {
		return nil, err
	}
	return v, v.Use(withOldNames(t))
}

// New lays out a VAE, whose weights are still to be given.
func New(n Network) (v *VAE, err error) {
	v = &VAE{Network: n}
	v.Parameters, err = model.Trace(0, func(w model.Weights, g *gpu.Graph) {
		n.Encode(w, g.Scalar(0).Broadcast(1, n.Factor(), n.Factor(), colours))
		n.Decode(w, g.Scalar(0).Broadcast(1, 1, 1, n.Latents))
	})
	return v, err
}

// withOldNames undoes newer diffusers' renaming of the attention layers.
func withOldNames(t model.Tensors) model.Tensors {
	rename := strings.NewReplacer(".to_q.", ".query.", ".to_k.", ".key.", ".to_v.", ".value.", ".to_out.0.", ".proj_attn.")
	shapes, stored := map[string]gpu.Shape{}, map[string]string{}
	for name, shape := range t.Shapes {
		shapes[rename.Replace(name)], stored[rename.Replace(name)] = shape, name
	}
	return model.Tensors{Shapes: shapes, Close: t.Close, Read: func(name string) ([]float32, error) { return t.Read(stored[name]) }}
}
