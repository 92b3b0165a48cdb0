package inception

import (
	"context"
	"errors"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/model"
)

// A Resize is a convention for bringing pictures to 299×299. Both are bilinear without
// antialiasing, and their features differ slightly.
type Resize string

// The conventions.
const (
	// PyTorch is pytorch-fid's, which aligns pixels' centres.
	PyTorch Resize = "pytorch"
	// TensorFlow is that of the original graph, ADM's evaluator and torch-fidelity, which
	// aligns their corners at the top left.
	TensorFlow Resize = "tensorflow"
)

// weights is the matrix [from,side] that resizes one axis.
func (r Resize) weights(g *gpu.Graph, from int) *gpu.Tensor {
	w := make([]float32, from*side)
	for j := range side {
		u := float64(j*from) / side
		if r == PyTorch {
			u += float64(from)/(2*side) - 0.5
		}
		u = min(max(u, 0), float64(from-1))
		i, beyond := int(u), float32(u-float64(int(u)))
		w[i*side+j] += 1 - beyond
		w[min(i+1, from-1)*side+j] += beyond
	}
	return g.Table(w).Reshape(from, side)
}

// input maps pixel values [B,H,W,C] from 0 to 255, grey or RGB, to the network's input.
func (r Resize) input(x *gpu.Tensor) *gpu.Tensor {
	g, middle := x.Graph(), 128.0
	if r == PyTorch {
		middle = 127.5
	}
	wide := x.Shift(-middle).Scale(1/middle).Permute(0, 3, 1, 2).MatMul(r.weights(g, x.Dim(2))) // [B,C,H,side]
	return wide.Permute(0, 1, 3, 2).MatMul(r.weights(g, x.Dim(1))).Permute(0, 3, 2, 1).Broadcast(x.Dim(0), side, side, 3)
}

// An Extractor holds the network on a device, for pictures of one size. It is for one
// goroutine at a time.
type Extractor struct {
	arena   *gpu.Arena
	in, out *gpu.Array
	plan    *gpu.Plan
}

// NewExtractor compiles the network. Close the extractor after use.
func (n *Network) NewExtractor(ctx context.Context, e *gpu.Engine, size model.Geometry, resize Resize) (*Extractor, error) {
	x, batch := &Extractor{arena: e.NewArena()}, 64
	if e.Device().Info().Kind == device.Software {
		batch = 2
	}
	_, err := x.arena.Fit(ctx, batch, func(batch int) (err error) {
		g := e.NewGraph()
		x.in, x.out = x.arena.Floats(size.Batch(batch)...), x.arena.Floats(batch, Features)
		g.Write(x.out, features(n.Frozen(g), resize.input(g.Read(x.in))))
		x.plan, err = x.arena.Compile(ctx, g)
		return err
	})
	if err != nil {
		x.Close()
		return nil, err
	}
	return x, nil
}

// Close frees the device memory.
func (x *Extractor) Close() { x.arena.Release() }

// Extract maps the bytes of pictures [N,H,W,C] to their features [N,Features].
func (x *Extractor) Extract(ctx context.Context, pixels []byte) (all []float32, err error) {
	values := make([]float32, x.in.Shape().Len())
	for batch := range slices.Chunk(pixels, len(values)) {
		for i, p := range batch {
			values[i] = float32(p)
		}
		if err := x.in.Upload(values); err != nil {
			return nil, err
		}
		if err := x.plan.Run(ctx); err != nil {
			return nil, err
		}
		out, err := x.out.Download(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, out[:len(batch)/x.in.Shape()[1:].Len()*Features]...)
	}
	if !model.Finite(all) {
		return nil, errors.New("the Inception features are not finite: its weights are damaged")
	}
	return all, nil
}
