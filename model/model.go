// Package model defines what a network is, and the file that holds one.
//
// There is one convention throughout: data is at t = 0, noise is at t = 1, and
// every network is an average velocity u(z, r, t, label) from t back to r. A
// teacher is the case r = t, and a student has an input for r as well.
package model

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// A Network is an architecture. Its exported fields are stored as JSON.
type Network interface {
	// Family names the Go type in model files.
	Family() string
	// Check reports sizes that cannot work.
	Check() error
	// Velocity states the mathematics of u, in the shape of in.Z.
	Velocity(w Weights, in Input) *gpu.Tensor
}

// Input is what a network sees.
type Input struct {
	Z      *gpu.Tensor // [B,H,W,C]
	T      *gpu.Tensor // [B,1]
	R      *gpu.Tensor // [B,1]; nil for a teacher
	Labels *gpu.Tensor // [B]; the number Classes is the null class

	Classes int // 0 for a network without labels
}

// A Description is all that a model file holds besides weights.
type Description struct {
	Geometry Geometry `json:"geometry"`
	Classes  []string `json:"classes,omitempty"`
	Encoding Encoding `json:"encoding"`
	Path     Path     `json:"path"`
	Student  bool     `json:"student"`
	Origin   Origin   `json:"origin,omitzero"`
}

// Origin says where trained weights came from.
type Origin struct {
	Start    string          `json:"start"`    // digest of the model that training began with
	Data     string          `json:"data"`     // digest of the images or pairs
	Steps    int             `json:"steps"`    // taken so far
	Settings json.RawMessage `json:"settings"` // of the training
}

// A Model is a network with weights. They are fetched one at a time from
// wherever they lie, so a model takes little host memory.
type Model struct {
	Description
	Network Network

	params []Param
	flops  float64
	fetch  func(Param) ([]float32, error)
	close  func()
}

// New returns a model with fresh weights, drawn from the seed.
func New(network Network, d Description, seed uint64) (*Model, error) {
	if err := errors.Join(network.Check(), d.Geometry.check(), d.Encoding.check(), d.Path.check()); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	m := &Model{Description: d, Network: network}
	m.fetch = func(p Param) ([]float32, error) { return p.initial(seed), nil }

	// A network asks for each weight where it uses it, so a dry run lists them.
	g := gpu.NewGraph(gpu.Tiled)
	zeros := func(shape ...int) *gpu.Tensor { return g.Scalar(0).Broadcast(shape...) }
	m.Velocity(Weights{get: func(p Param) *gpu.Tensor {
		m.params = append(m.params, p)
		return zeros(p.Shape...)
	}}, Input{Z: zeros(d.Geometry.Batch(1)...), T: zeros(1, 1), R: zeros(1, 1), Labels: zeros(1)})
	m.flops = g.FLOPs()
	return m, g.Err()
}

// Velocity is the network's u. A teacher ignores in.R, and in.Classes is filled in.
func (m *Model) Velocity(w Weights, in Input) *gpu.Tensor {
	in.Classes = len(m.Classes)
	if !m.Student {
		in.R = nil
	}
	return m.Network.Velocity(w, in)
}

// NewStudent adds an input for r, whose weights are such that the student
// equals m for every r. It reads m's weights, so keep m open.
func (m *Model) NewStudent(seed uint64) (*Model, error) {
	d := m.Description
	d.Student = true
	student, err := New(m.Network, d, seed)
	if err != nil {
		return nil, err
	}
	fresh := student.fetch
	student.fetch = func(p Param) ([]float32, error) {
		if slices.ContainsFunc(m.params, func(q Param) bool { return q.Name == p.Name }) {
			return m.fetch(p)
		}
		return fresh(p)
	}
	return student, nil
}

// Close closes the file behind the weights, if there is one.
func (m *Model) Close() {
	if m.close != nil {
		m.close()
	}
}

// Params lists the weights in the order of use.
func (m *Model) Params() []Param { return slices.Clone(m.params) }

// Specs lists the weights' names and shapes, for a [gpu.Set].
func (m *Model) Specs() []gpu.Spec {
	specs := make([]gpu.Spec, len(m.params))
	for i, p := range m.params {
		specs[i] = p.Spec
	}
	return specs
}

// Size is the number of weights.
func (m *Model) Size() (n int) {
	for _, p := range m.params {
		n += p.Shape.Len()
	}
	return n
}

// FLOPs is the cost of one evaluation for one image, at two for each multiply-add.
func (m *Model) FLOPs() float64 { return m.flops }

// Upload copies the weights into sets of the model's specs.
func (m *Model) Upload(ctx context.Context, sets ...*gpu.Set) error {
	return m.each(ctx, func(p Param, data []float32) (err error) {
		for _, set := range sets {
			err = errors.Join(err, set.Array(p.Name).Upload(data))
		}
		return err
	})
}

func (m *Model) each(ctx context.Context, visit func(Param, []float32) error) error {
	for _, p := range m.params {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		data, err := m.fetch(p)
		if err != nil {
			return err
		}
		if err := visit(p, data); err != nil {
			return err
		}
	}
	return nil
}

// Digest identifies the function that the model computes, whatever file it is in.
func (m *Model) Digest(ctx context.Context) (string, error) {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(m.Network); err != nil {
		return "", err
	}
	err := m.each(ctx, func(_ Param, data []float32) error {
		_, err := hash.Write(tensorfile.Bytes(data))
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}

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
