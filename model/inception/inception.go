// Package inception is the InceptionV3 of 2015 (Szegedy et al.) whose features FID
// compares. Weights have the names of pytorch-fid's file.
package inception

import (
	"fmt"
	"image"
	"maps"
	"math"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

const (
	// Features is the length of an image's feature vector.
	Features = 2048
	side     = 299
)

// A Network holds the weights. Close it after use.
type Network struct{ model.Parameters }

// Import takes the tensors of the standard weights file.
func Import(t model.Tensors) (_ *Network, err error) {
	n := new(Network)
	if n.Parameters, err = model.Trace(0, func(w model.Weights, g *gpu.Graph) { features(w, g.Scalar(0).Broadcast(1, side, side, 3)) }); err != nil {
		return nil, err
	}
	if t.Has("fc.bias") && t.Dim("fc.bias", 0) != 1008 {
		return nil, fmt.Errorf("it has %d classes, and FID's network has 1008; torchvision's Inception gives other scores", t.Dim("fc.bias", 0))
	}
	t.Shapes = maps.Clone(t.Shapes)
	maps.DeleteFunc(t.Shapes, func(name string, _ gpu.Shape) bool {
		return strings.HasPrefix(name, "fc.") || strings.HasSuffix(name, "num_batches_tracked")
	})
	return n, n.Use(t)
}

// A unit is a convolution, a batch norm and a ReLU. It keeps the size unless it has a stride.
type unit struct{ height, width, out, stride int }

func same(height, width, out int) unit { return unit{height, width, out, 0} }
func point(out int) unit               { return same(1, 1, out) }
func halving(out int) unit             { return unit{3, 3, out, 2} }

func (u unit) apply(w model.Weights, x *gpu.Tensor) *gpu.Tensor {
	window := gpu.Window{Stride: u.stride}
	if u.stride == 0 {
		window.Before = image.Pt(u.width/2, u.height/2)
		window.After = window.Before
	}
	norm := func(name string) *gpu.Tensor { return w.In("bn").Param(name, model.Zeros, u.out) }
	kernel := w.Param("conv.weight", model.Zeros, u.out, x.Dim(3), u.height, u.width).Permute(0, 2, 3, 1)
	scale := norm("running_var").Shift(0.001).Pow(-0.5).Mul(norm("weight"))
	shift := norm("bias").Sub(norm("running_mean").Mul(scale))
	return x.Conv(kernel, window).Mul(scale).Add(shift).Clamp(0, math.MaxFloat32)
}

// A module is branches from one input, joined along the channels.
type module struct {
	w model.Weights
	x *gpu.Tensor
}

func (m module) branch(name string, units ...unit) *gpu.Tensor {
	if len(units) == 1 {
		return units[0].apply(m.w.In(name), m.x)
	}
	for i, u := range units {
		m.x = u.apply(m.w.In(fmt.Sprint(name, "_", i+1)), m.x)
	}
	return m.x
}

func (m module) pooled(pool func(*gpu.Tensor, int) *gpu.Tensor, out int) *gpu.Tensor {
	return point(out).apply(m.w.In("branch_pool"), pool(m.x, 1))
}

// fork feeds x to a wide and a tall unit.
func (m module) fork(name string, x *gpu.Tensor) (wide, tall *gpu.Tensor) {
	return same(1, 3, 384).apply(m.w.In(name+"a"), x), same(3, 1, 384).apply(m.w.In(name+"b"), x)
}

func join(parts ...*gpu.Tensor) *gpu.Tensor {
	total := 0
	for _, p := range parts {
		total += p.Dim(-1)
	}
	joined, start := parts[0].Pad(-1, 0, total), parts[0].Dim(-1)
	for _, p := range parts[1:] {
		joined, start = joined.Add(p.Pad(-1, start, total)), start+p.Dim(-1)
	}
	return joined
}

// features maps images [B,299,299,3] to [B,Features].
func features(w model.Weights, x *gpu.Tensor) *gpu.Tensor {
	x = unit{3, 3, 32, 1}.apply(w.In("Conv2d_2a_3x3"), halving(32).apply(w.In("Conv2d_1a_3x3"), x))
	x = same(3, 3, 64).apply(w.In("Conv2d_2b_3x3"), x).MaxPool(2)
	x = unit{3, 3, 192, 1}.apply(w.In("Conv2d_4a_3x3"), point(80).apply(w.In("Conv2d_3b_1x1"), x)).MaxPool(2)

	mixed := func(stage int, letter rune) module { return module{w.In(fmt.Sprintf("Mixed_%d%c", stage, letter)), x} }
	mean := (*gpu.Tensor).MeanPool
	for i, pool := range []int{32, 64, 64} {
		m := mixed(5, 'b'+rune(i))
		x = join(m.branch("branch1x1", point(64)), m.branch("branch5x5", point(48), same(5, 5, 64)),
			m.branch("branch3x3dbl", point(64), same(3, 3, 96), same(3, 3, 96)), m.pooled(mean, pool))
	}
	m := mixed(6, 'a')
	x = join(m.branch("branch3x3", halving(384)), m.branch("branch3x3dbl", point(64), same(3, 3, 96), halving(96)), x.MaxPool(2))
	for i, c := range []int{128, 160, 160, 192} {
		m := mixed(6, 'b'+rune(i))
		x = join(m.branch("branch1x1", point(192)), m.branch("branch7x7", point(c), same(1, 7, c), same(7, 1, 192)),
			m.branch("branch7x7dbl", point(c), same(7, 1, c), same(1, 7, c), same(7, 1, c), same(1, 7, 192)), m.pooled(mean, 192))
	}
	m = mixed(7, 'a')
	x = join(m.branch("branch3x3", point(192), halving(320)),
		m.branch("branch7x7x3", point(192), same(1, 7, 192), same(7, 1, 192), halving(192)), x.MaxPool(2))
	for i, pool := range []func(*gpu.Tensor, int) *gpu.Tensor{mean, (*gpu.Tensor).MaxPool} {
		m := mixed(7, 'b'+rune(i))
		a, b := m.fork("branch3x3_2", m.branch("branch3x3_1", point(384)))
		c, d := m.fork("branch3x3dbl_3", m.branch("branch3x3dbl", point(448), same(3, 3, 384)))
		x = join(m.branch("branch1x1", point(320)), a, b, c, d, m.pooled(pool, 192))
	}
	return x.Reshape(x.Dim(0), -1, Features).Mean(1).Reshape(-1, Features)
}
