package model

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// Tensors are named weights at rest, such as those of a file.
type Tensors struct {
	Shapes map[string]gpu.Shape
	Read   func(name string) ([]float32, error)
	Close  func()
}

// Dim is the size of one axis of a tensor, or 0 if there is no such thing.
func (t Tensors) Dim(name string, axis int) int {
	if shape := t.Shapes[name]; axis < len(shape) {
		return shape[axis]
	}
	return 0
}

// Has reports whether there is a tensor of that name.
func (t Tensors) Has(name string) bool {
	_, ok := t.Shapes[name]
	return ok
}

// Need names the first of some tensors that is missing, or is not of a rank.
func (t Tensors) Need(rank int, names ...string) error {
	for _, name := range names {
		if !t.Has(name) {
			return fmt.Errorf("the tensor %s is missing", name)
		}
		if shape := t.Shapes[name]; len(shape) != rank || shape.Len() == 0 {
			return fmt.Errorf("the tensor %s is %v, and the network needs %d axes, none empty", name, shape, rank)
		}
	}
	return nil
}

// Parameters are a network's weights. They are fetched one at a time from
// wherever they lie, so they take little host memory.
type Parameters struct {
	list  []Param
	flops float64
	fresh bool
	fetch func(Param) ([]float32, error)
	close func()
}

// Trace lists the weights that forward asks for, in a dry run with no device. They
// start as fresh ones, drawn from the seed.
func Trace(seed uint64, forward func(w Weights, g *gpu.Graph)) (Parameters, error) {
	p := Parameters{fresh: true, fetch: func(p Param) ([]float32, error) { return p.initial(seed), nil }}
	g := gpu.NewGraph(gpu.Tiled)
	forward(Weights{get: func(param Param) *gpu.Tensor {
		p.list = append(p.list, param)
		return g.Scalar(0).Broadcast(param.Shape...)
	}}, g)
	p.flops = g.FLOPs()
	return p, g.Err()
}

// Use takes the weights from t, which Close then closes. It is strict: it names
// the first tensor that is missing, misshapen or left over.
func (p *Parameters) Use(t Tensors) error {
	extra := maps.Clone(t.Shapes)
	for _, param := range p.list {
		shape, ok := t.Shapes[param.Name]
		if !ok {
			return fmt.Errorf("the tensor %s is missing", param.Name)
		}
		if !slices.Equal(shape, param.Shape) {
			return fmt.Errorf("the tensor %s is %v, and the network needs %v", param.Name, shape, param.Shape)
		}
		delete(extra, param.Name)
	}
	if len(extra) > 0 {
		return fmt.Errorf("the tensor %q is not part of the network", slices.Min(slices.Collect(maps.Keys(extra))))
	}
	p.fresh = false
	p.fetch, p.close = func(param Param) ([]float32, error) { return t.Read(param.Name) }, t.Close
	return nil
}

// Close closes the file behind the weights, if there is one.
func (p *Parameters) Close() {
	if p.close != nil {
		p.close()
	}
}

// Fresh reports whether the weights are still as they were drawn.
func (p *Parameters) Fresh() bool { return p.fresh }

// Params lists the weights in the order of use.
func (p *Parameters) Params() []Param { return slices.Clone(p.list) }

// Weight reads one weight.
func (p *Parameters) Weight(name string) ([]float32, error) {
	if i := slices.IndexFunc(p.list, func(q Param) bool { return q.Name == name }); i >= 0 {
		return p.fetch(p.list[i])
	}
	return nil, fmt.Errorf("there is no weight named %s", name)
}

// Specs lists the trainable weights, for a [gpu.Set].
func (p *Parameters) Specs() (specs []gpu.Spec) {
	for _, param := range p.list {
		if !param.Fixed {
			specs = append(specs, param.Spec)
		}
	}
	return specs
}

// Size is the number of weights.
func (p *Parameters) Size() (n int) {
	for _, param := range p.list {
		n += param.Shape.Len()
	}
	return n
}

// FLOPs is the cost of one evaluation for one image, at two for each multiply-add.
func (p *Parameters) FLOPs() float64 { return p.flops }

// Upload copies the trainable weights into sets of their specs.
func (p *Parameters) Upload(ctx context.Context, sets ...*gpu.Set) error {
	return p.each(ctx, func(param Param, data []float32) (err error) {
		for _, set := range sets {
			if !param.Fixed {
				err = errors.Join(err, set.Array(param.Name).Upload(data))
			}
		}
		return err
	})
}

// Frozen gives a graph the weights as constants, which compiling it reads.
func (p *Parameters) Frozen(g *gpu.Graph) Weights {
	known := map[string]*gpu.Tensor{} // a network may be applied twice
	return Weights{get: func(param Param) *gpu.Tensor {
		if known[param.Name] == nil {
			known[param.Name] = g.Constant(param.Shape, func() ([]float32, error) { return p.fetch(param) })
		}
		return known[param.Name]
	}}
}

// Trained gives a graph the trainable weights in a set, which changes between runs.
func (p *Parameters) Trained(g *gpu.Graph, set *gpu.Set) Weights {
	frozen := p.Frozen(g)
	return Weights{get: func(param Param) *gpu.Tensor {
		if param.Fixed {
			return frozen.get(param)
		}
		return g.Read(set.Array(param.Name))
	}}
}

// Checksum identifies the weights.
func (p *Parameters) Checksum(ctx context.Context) (string, error) { return p.checksum(ctx, nil) }

func (p *Parameters) checksum(ctx context.Context, prefix []byte) (string, error) {
	hash := sha256.New()
	hash.Write(prefix)
	err := p.each(ctx, func(_ Param, data []float32) error {
		_, err := hash.Write(tensorfile.Bytes(data))
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}

func (p *Parameters) each(ctx context.Context, visit func(Param, []float32) error) error {
	for _, param := range p.list {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		data, err := p.fetch(param)
		if err != nil {
			return err
		}
		if err := visit(param, data); err != nil {
			return err
		}
	}
	return nil
}
