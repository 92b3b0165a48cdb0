//go:build wgpunext

package check

import (
	"fmt"
	"image"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

// Each case is a value, a tangent and two gradients, against float64.
func TestTensorCoresOnRandomShapes(t *testing.T) {
	rng := rand.New(rand.NewPCG(15, 0))
	between := func(low, high int) int { return low + rng.IntN(high-low+1) }
	coin := func() bool { return rng.IntN(2) == 0 }
	var ops []op
	for range 6 {
		ops = append(ops, product("ragged", size{between(1, 70), between(16, 90), between(16, 70)}, coin(), coin()))
	}
	for range 4 {
		x := batch(between(1, 3), between(4, 9), between(4, 9), between(9, 25))
		w := weight(between(16, 25), between(2, 4), between(1, 4), x.shape[3])
		window := gpu.Window{Stride: between(1, 3), Before: image.Pt(between(0, 2), between(0, 2)), After: image.Pt(between(0, 2), between(0, 2))}
		ops = append(ops, conv(fmt.Sprint(x.shape, w.shape, window), x, w, window))
	}
	for range 2 { // a forward sum in parts, the last of them ragged
		ops = append(ops, product("split", size{between(1, 5), between(1<<14+1, 40_000), between(16, 20)}, coin(), coin()))
	}
	for _, o := range ops {
		t.Run(o.name, func(t *testing.T) {
			_, err := Case{run: o.run}.Run(t.Context(), gputest.TensorCores(t))
			require.NoError(t, err)
		})
	}
}
