package recipe

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/model/sit"
	"github.com/remeanflow/remeanflow/train/data"
)

// Architectures describes the names that [Network.Arch] takes.
const Architectures = "mlp, edm2-SIZE (tiny, xs, s, m, l, xl, xxl) or sit-SIZE/PATCH (tiny, s, b, l, xl), such as sit-xl/2"

// Network is the settings of the teacher that pretraining starts from.
type Network struct {
	Arch string `toml:"arch"`
	// Width and Depth replace the architecture's own, unless they are 0.
	Width int `toml:"width"`
	Depth int `toml:"depth"`
	// From is a model to fine-tune instead.
	From string `toml:"from"`
}

// build lays the architecture out for images of a size.
func (n Network) build(g model.Geometry) (network model.Network, path model.Path, err error) {
	family, size, _ := strings.Cut(strings.ToLower(n.Arch), "-")
	size, patchText, hasPatch := strings.Cut(size, "/")
	patch, patchErr := strconv.Atoi(cmp.Or(patchText, "2"))

	if unet, ok := edm2.Sizes()[size]; ok && family == "edm2" && !hasPatch {
		unet.Width, unet.Blocks = cmp.Or(n.Width, unet.Width), cmp.Or(n.Depth, unet.Blocks)
		if err := settings.InRange("depth", unet.Blocks, 1, 32); err != nil {
			return nil, path, err
		}
		network, path = unet.For(g), edm2.Path()
	} else if transformer, ok := sit.Sizes()[size]; ok && family == "sit" && patchErr == nil {
		if n.Width != 0 { // keep about the same width of head
			transformer.Heads = max(n.Width*transformer.Heads/transformer.Width, 1)
			transformer.Width, transformer.Hidden = n.Width, 4*n.Width
		}
		transformer.Depth, transformer.Patch = cmp.Or(n.Depth, transformer.Depth), patch
		network, path = transformer, sit.Path()
	} else if strings.EqualFold(n.Arch, "mlp") {
		network, path = mlp.Network{Width: cmp.Or(n.Width, 96), Depth: cmp.Or(n.Depth, 3)}, mlp.Path()
	} else {
		return nil, path, settings.Errorf("arch is %q; it must be %s", n.Arch, Architectures)
	}
	return network, path, network.Check()
}

// fresh returns an untrained model for some images.
func (n Network) fresh(images *data.Set, seed uint64) (*model.Model, error) {
	network, path, err := n.build(images.Geometry())
	if err != nil {
		return nil, err
	}
	return model.New(network, model.Description{Geometry: images.Geometry(), Classes: images.Classes, Encoding: images.Encoding, Path: path}, seed)
}

// latentEncoding is the family's own.
func (n Network) latentEncoding() model.Encoding {
	if strings.HasPrefix(strings.ToLower(n.Arch), "edm2") {
		return edm2.LatentEncoding()
	}
	return sit.LatentEncoding()
}
