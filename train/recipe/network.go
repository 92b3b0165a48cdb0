package recipe

import (
	"cmp"
	"fmt"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/train/data"
)

// Network is the settings of the teacher that pretraining starts from.
type Network struct {
	Arch string `toml:"arch"`
	// Width and Depth replace the architecture's own, unless they are 0.
	Width int `toml:"width"`
	Depth int `toml:"depth"`
	// From is a model to fine-tune instead.
	From string `toml:"from"`
}

func (n Network) build() (model.Network, model.Path, error) {
	network := mlp.Network{Width: cmp.Or(n.Width, 96), Depth: cmp.Or(n.Depth, 3)}
	return network, mlp.Path(), cmp.Or(settings.OneOf("arch", n.Arch, "mlp"), network.Check())
}

// Start returns the model that pretraining on some images begins with.
func (n Network) Start(images *data.Set, seed uint64) (*model.Model, error) {
	if n.From == "" {
		network, path, err := n.build()
		if err != nil {
			return nil, err
		}
		return model.New(network, model.Description{
			Geometry: images.Geometry(), Classes: images.Classes, Encoding: model.Pixels(), Path: path,
		}, seed)
	}
	m, err := openTeacher(n.From)
	if err != nil {
		return nil, err
	}
	if len(m.Classes) != len(images.Classes) {
		m.Close()
		return nil, fmt.Errorf("%s has %d classes, and the images have %d", n.From, len(m.Classes), len(images.Classes))
	}
	m.Classes = images.Classes
	return m, nil
}

func openTeacher(path string) (*model.Model, error) {
	m, err := load.Teacher(path)
	if err == nil && m.Student {
		m.Close()
		return nil, fmt.Errorf("%s is a student; give a teacher", path)
	}
	return m, err
}
