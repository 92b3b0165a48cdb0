package gpu

import (
	"context"
	"errors"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// An Arena owns arrays and plans, and frees them together. Nothing on a device
// is garbage collected. An arena is for one goroutine at a time.
type Arena struct {
	engine   *Engine
	releases []func()
}

// NewArena starts an empty arena.
func (e *Engine) NewArena() *Arena { return &Arena{engine: e} }

// Engine is the engine that the arena allocates on.
func (a *Arena) Engine() *Engine { return a.engine }

// Release frees everything in the arena, which can then be used afresh.
func (a *Arena) Release() {
	for _, release := range a.releases {
		release()
	}
	a.releases = nil
}

// Floats allocates an array of float32 zeros. If that fails, every use of the
// array returns the error.
func (a *Arena) Floats(shape ...int) *Array { return a.array(f32, shape) }

// Words is like [Arena.Floats] for uint32.
func (a *Arena) Words(shape ...int) *Array { return a.array(u32, shape) }

func (a *Arena) array(dtype elem, shape Shape) *Array {
	array := &Array{data: ir.Array{Elem: dtype, Shape: shape}, engine: a.engine, err: shape.Check()}
	if array.err == nil {
		array.data.Buffer = &ir.Buffer{Bytes: array.data.Region().Size}
		array.err = a.own(array.data.Buffer)
	}
	return array
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// Fit calls build with a batch size, and while that fails with [ErrTooLarge],
// releases the arena and tries again with half. It returns the size that fitted.
func (a *Arena) Fit(ctx context.Context, batch int, build func(batch int) error) (int, error) {
	for {
		err := build(batch)
		if batch == 1 || !errors.Is(err, ErrTooLarge) {
			return batch, err
		}
		a.Release()
		if err := a.engine.Wait(ctx); err != nil { // memory comes back once the device is idle
			return batch, err
		}
		batch = ceilDiv(batch, 2)
	}
}
