// Package model defines what a network is, and the file that holds one.
//
// There is one convention throughout: data is at t = 0, noise is at t = 1, and
// every network is an average velocity u(z, r, t, label) from t back to r. A
// teacher is the case r = t, and a student has an input for r as well.
package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/settings"
)

// A Network is an architecture. Its exported fields are stored as JSON.
type Network interface {
	// Family names the Go type in model files.
	Family() string
	// Check reports sizes that cannot work.
	Check() error
	// Velocity states the mathematics of u, in the shape of in.Z.
	Velocity(w Weights, in Input) *gpu.Tensor
	// Rate is a learning rate that suits Adam on this network, for fresh
	// weights or for trained ones.
	Rate(fresh bool) float64
}

// Input is what a network sees.
type Input struct {
	Z      *gpu.Tensor // [B,H,W,C]
	T      *gpu.Tensor // [B,1]
	R      *gpu.Tensor // [B,1]; nil for a teacher
	Labels *gpu.Tensor // [B]; the number Classes is the null class
	// Guidance is the strength [B,1] for a guided student, and otherwise nil.
	Guidance *gpu.Tensor

	Classes int         // 0 for a network without labels
	Keys    *gpu.Tensor // random keys [B,4] in training, and otherwise nil
}

// Dropout drops a share of x in training. Each layer has its own number.
func (in Input) Dropout(x *gpu.Tensor, share float64, layer int) *gpu.Tensor {
	if in.Keys == nil {
		return x
	}
	return x.Dropout(share, in.Keys, uint32(random.Dropout.Part(layer)))
}

// Guide adds the guidance strength s to a conditioning vector c [B,D], as
// 10·(s − 1)·G[label]. The table G starts at zero. Guidance pushes each class its
// own way, so a network learns to ignore an embedding of s alone.
func (in Input) Guide(w Weights, c *gpu.Tensor) *gpu.Tensor {
	if in.Guidance == nil {
		return c
	}
	push := w.Param("guidance.weight", Zeros, in.Classes+1, c.Dim(1)).Lookup(in.Labels)
	return c.Add(push.Mul(in.Guidance.Broadcast(c.Shape()...).Shift(-1).Scale(10)))
}

// A Description is all that a model file holds besides weights.
type Description struct {
	Geometry Geometry `json:"geometry"`
	Classes  []string `json:"classes,omitempty"`
	Encoding Encoding `json:"encoding"`
	Path     Path     `json:"path"`
	Prior    Prior    `json:"prior,omitzero"`
	Student  bool     `json:"student"`
	// MaxGuidance, if not 0, means that a student takes a guidance strength from 1
	// up to this as an input.
	MaxGuidance float64 `json:"max_guidance,omitempty"`
	// Rectified marks a flow that was trained on pairs, to be sampled in one step.
	Rectified bool `json:"rectified,omitempty"`
	// NullClass means that training has taught it the null class, for guidance.
	NullClass bool `json:"null_class"`
	// RefitError is the relative error of [Model.Refitted], if that changed it.
	RefitError float64 `json:"refit_error,omitempty"`
	Origin     Origin  `json:"origin,omitzero"`
}

// Origin says where trained weights came from.
type Origin struct {
	Start    string          `json:"start"`    // digest of the model that training began with
	Data     string          `json:"data"`     // digest of the images or pairs
	Steps    int             `json:"steps"`    // taken so far
	Settings json.RawMessage `json:"settings"` // of the training
	// Arithmetic is that of the latest steps.
	gpu.Arithmetic
}

// A Model is a network with weights.
type Model struct {
	Description
	Network Network
	Parameters
}

// New returns a model with fresh weights, drawn from the seed.
func New(network Network, d Description, seed uint64) (_ *Model, err error) {
	if err := cmp.Or(network.Check(), d.Geometry.check(), d.Encoding.check(d.Geometry), d.Path.check(), d.Prior.check(d.Geometry)); err != nil {
		return nil, errors.New(err.Error()) // it may describe a file, so it is not the caller's usage
	}
	m := &Model{Description: d, Network: network}
	m.Parameters, err = Trace(seed, func(w Weights, g *gpu.Graph) {
		zeros := g.Scalar(0).Broadcast
		m.Velocity(w, Input{Z: zeros(d.Geometry.Batch(1)...), T: zeros(1, 1), R: zeros(1, 1), Labels: zeros(1)})
	})
	return m, err
}

// Velocity is the network's u. A teacher ignores in.R, and in.Classes is filled in.
// Only a guided student heeds in.Guidance, which defaults to 1.
func (m *Model) Velocity(w Weights, in Input) *gpu.Tensor {
	in.Classes = len(m.Classes)
	if !m.Student {
		in.R = nil
	}
	if m.MaxGuidance == 0 {
		in.Guidance = nil
	} else if in.Guidance == nil {
		in.Guidance = in.T.Graph().Scalar(1).Broadcast(in.T.Shape()...)
	}
	return m.Network.Velocity(w, in).Widened()
}

// Digest identifies the function that the model computes, whatever file it is in.
func (m *Model) Digest(ctx context.Context) (string, error) {
	architecture, err := json.Marshal(m.Network)
	if err != nil {
		return "", err
	}
	return m.checksum(ctx, append(architecture, '\n'))
}

// Numbered names n classes by their numbers.
func Numbered(n int) (classes []string) {
	for i := range min(n, maxClasses) {
		classes = append(classes, strconv.Itoa(i))
	}
	return classes
}

// maxClasses keeps a file that declares an absurd number from taking the memory.
const maxClasses = 1 << 20

// Class finds a class by its name, in any case, or by its number.
func (d Description) Class(name string) (int, error) {
	if len(d.Classes) == 0 {
		return 0, settings.Errorf("there is no class %q: the model has no classes", name)
	}
	if i := slices.Index(d.Classes, name); i >= 0 {
		return i, nil
	}
	if i := slices.IndexFunc(d.Classes, func(c string) bool { return strings.EqualFold(c, name) }); i >= 0 {
		return i, nil
	}
	if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(d.Classes) {
		return i, nil
	}
	return 0, settings.Errorf("there is no class %q; give a number from 0 to %d, or one of %s", name, len(d.Classes)-1, d.ListClasses())
}

// ListClasses quotes the first few class names.
func (d Description) ListClasses() string {
	const most = 12
	list := strings.Trim(fmt.Sprintf("%q", d.Classes[:min(len(d.Classes), most)]), "[]")
	if len(d.Classes) > most {
		list += fmt.Sprintf(" and %d more", len(d.Classes)-most)
	}
	return list
}

// Match returns the model's number for each of a data set's classes, or nil if either has
// none. Names are matched where both have them, and otherwise places.
func (d Description) Match(classes []string) (numbers []int, err error) {
	if len(d.Classes) == 0 {
		return nil, nil
	}
	named := !slices.Equal(classes, Numbered(len(classes))) && !slices.Equal(d.Classes, Numbered(len(d.Classes)))
	for number, name := range classes {
		if named {
			if number, err = d.Class(name); err != nil {
				return nil, fmt.Errorf("the data has the class %q, and the model has %s", name, d.ListClasses())
			}
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}
