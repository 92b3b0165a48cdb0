package gpu

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"gonum.org/v1/gonum/mat"
)

// selfTest remembers the verdict on one device's tensor cores.
type selfTest struct {
	sync.Mutex
	done    bool
	verdict error
}

// testTensorCores checks them against float64, once for each device. Cooperative matrices
// are experimental in wgpu and young in drivers.
func (e *Engine) testTensorCores(ctx context.Context) error {
	if e.Offline() {
		return nil
	}
	s := e.selfTest
	s.Lock()
	defer s.Unlock()
	if !s.done {
		t := e.target
		t.Multiprocessors, t.Variants = 1, false // so that this small product takes large tiles
		err := e.For(t).Using(onTensorCores).multiplyExactly(ctx)
		if ctx.Err() != nil || errors.Is(err, ErrTooLarge) { // it says nothing of the device
			return err
		}
		if s.done = true; err != nil {
			s.verdict = fmt.Errorf("the tensor cores of %s failed their self-test: %w", e.device.Info().Name, err)
		}
	}
	return s.verdict
}

// multiplyExactly runs a ragged product and its two gradients, which between them load
// fragments in every layout. The operands are small whole numbers, so that f16 holds them
// and the results without rounding, and any difference is a fault.
func (e *Engine) multiplyExactly(ctx context.Context) error {
	const m, k, n = 250, 120, 248
	a, g, rng := e.NewArena(), e.NewGraph(), rand.New(rand.NewPCG(1, 2))
	defer a.Release()
	draw := func(rows, cols int) (*mat.Dense, *Tensor) {
		exact, data, array := mat.NewDense(rows, cols, nil), make([]float32, rows*cols), a.Floats(rows, cols)
		for i := range data {
			data[i] = float32(rng.IntN(5) - 2)
			exact.Set(i/cols, i%cols, float64(data[i]))
		}
		if err := array.Upload(data); err != nil {
			return exact, g.Fail(err)
		}
		return exact, g.Read(array)
	}
	x64, x := draw(m, k)
	w64, w := draw(n, k)
	gy64, gy := draw(m, n)
	var want [3]mat.Dense
	want[0].Mul(x64, w64.T())
	want[1].Mul(gy64, w64)
	want[2].Mul(gy64.T(), x64)

	y := x.MatMul(w.T())
	var outputs []*Array
	for _, result := range append([]*Tensor{y}, g.Gradients(y.Mul(gy), x, w)...) {
		if g.err != nil {
			return g.err
		}
		outputs = append(outputs, a.Floats(result.Shape()...))
		g.Write(outputs[len(outputs)-1], result)
	}
	plan, err := a.Compile(ctx, g)
	if err != nil {
		return err
	}
	if err := plan.Run(ctx); err != nil {
		return err
	}
	for i, output := range outputs {
		got, err := output.Download(ctx)
		if err != nil {
			return err
		}
		for j, exact := range want[i].RawMatrix().Data {
			if float64(got[j]) != exact {
				return fmt.Errorf("an element of a product is %g, and should be %g", got[j], exact)
			}
		}
	}
	return nil
}
