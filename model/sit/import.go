package sit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// Sizes are the published sizes and a tiny one for trials, with patches of 2.
func Sizes() map[string]Network {
	size := func(width, depth, heads int) Network {
		return Network{Width: width, Depth: depth, Heads: heads, Hidden: 4 * width, Patch: 2}
	}
	return map[string]Network{
		"tiny": size(64, 4, 2),
		"s":    size(384, 12, 6),
		"b":    size(768, 12, 12),
		"l":    size(1024, 24, 16),
		"xl":   size(1152, 28, 16),
	}
}

// LatentEncoding is that of the published network.
func LatentEncoding() model.Encoding {
	return model.Latents(slices.Repeat([]float32{0.18215}, 4), make([]float32, 4), false)
}

// Recognise reports whether tensors have SiT's names.
func Recognise(t model.Tensors) bool {
	for name := range t.Shapes {
		if strings.HasPrefix(name, "x_embedder.") {
			return true
		}
	}
	return false
}

// Import works out the network from its tensors. They do not show the number of
// heads, so unless that is given it follows from the width; guessed tells that the
// width is not a published one. A network of four channels is taken to be latent.
func Import(t model.Tensors, heads int) (m *model.Model, guessed bool, err error) {
	const embed, labels, last = "x_embedder.proj.weight", "y_embedder.embedding_table.weight", "final_layer.linear.weight"
	const hidden = "blocks.0.mlp.fc1.weight"
	if err := cmp.Or(t.Need(4, embed), t.Need(3, "pos_embed"), t.Need(2, labels, last, hidden)); err != nil {
		return nil, false, err
	}
	n := Network{Width: t.Dim(embed, 0), Patch: t.Dim(embed, 2), Hidden: t.Dim(hidden, 0), Heads: heads}
	for name := range t.Shapes {
		var block int
		if _, err := fmt.Sscanf(name, "blocks.%d.", &block); err == nil {
			n.Depth = max(n.Depth, block+1)
		}
	}
	if n.Heads == 0 {
		if n.Heads, guessed = defaultHeads(n.Width); n.Width%64 != 0 {
			return nil, false, settings.Errorf("a SiT file does not store its number of heads, and 64 does not divide its width of %d; give --heads", n.Width)
		}
	}

	side := int(math.Sqrt(float64(t.Dim("pos_embed", 1)))) * n.Patch
	d := model.Description{
		Geometry: model.Geometry{Height: side, Width: side, Channels: t.Dim(embed, 1)},
		Classes:  model.Numbered(t.Dim(labels, 0) - 1), NullClass: true, Encoding: model.Pixels(), Path: Path(),
		Student: t.Has("r_embedder.mlp.0.weight"),
	}
	if d.Geometry.Channels == 4 {
		d.Encoding = LatentEncoding()
	}
	n.LearnSigma = t.Dim(last, 0) == 2*n.Patch*n.Patch*d.Geometry.Channels
	if m, err = model.New(n, d, 0); err != nil {
		return nil, false, err
	}
	return m, guessed, m.Use(t)
}

func defaultHeads(width int) (heads int, guessed bool) {
	for name, n := range Sizes() {
		if n.Width == width && name != "tiny" {
			return n.Heads, false
		}
	}
	return width / 64, true
}
