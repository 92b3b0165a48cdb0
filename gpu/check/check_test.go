package check

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

func TestKernels(t *testing.T) {
	gputest.InEachPrecision(t, func(t *testing.T, e *gpu.Engine) {
		schedules := []gpu.Schedule{gpu.Tiled, gpu.Direct}
		if e.Arithmetic().TensorCores == gpu.TensorCoresOn { // one kernel, whose layouts the package gpu tests
			schedules = []gpu.Schedule{e.Schedule()}
		}
		for _, schedule := range schedules {
			for _, c := range For(e.Arithmetic()) {
				t.Run(schedule.String()+"/"+c.Name, func(t *testing.T) {
					worst, err := c.Run(t.Context(), e.With(schedule))
					require.NoError(t, err)
					t.Logf("%.0f%% of the tolerance", 100*worst)
				})
			}
		}
	})
}

// The checks are worth something only if they can fail.
func TestWrongKernelsAreCaught(t *testing.T) {
	square := func(x float64) float64 { return x * x }
	for want, wrong := range map[string]op{
		"the value":    unary("", batch(4, 5), func(x *gpu.Tensor) *gpu.Tensor { return x.Mul(x).Scale(1.0001) }, square),
		"off by NaN":   unary("", batch(4, 5), (*gpu.Tensor).Log, math.Abs),
		"the tangent":  unary("", batch(4, 5), func(x *gpu.Tensor) *gpu.Tensor { return x.Mul(x.Detach()) }, square),
		"the gradient": unary("", weight(4, 5), func(x *gpu.Tensor) *gpu.Tensor { return x.Mul(x.Detach()) }, square),
	} {
		_, err := Case{run: wrong.run}.Run(t.Context(), gputest.Engine(t))
		assert.ErrorContains(t, err, want)
	}
}

func TestProductsReachEveryGPUTile(t *testing.T) {
	var details string
	for _, o := range productOps() {
		a, g := gputest.Arena(t), gpu.NewGraph(gpu.Tiled)
		y := o.device(tensors{g.Read(a.Floats(o.inputs[0].shape...)), g.Read(a.Floats(o.inputs[1].shape...))})
		g.Write(a.Floats(y.Shape()...), y)
		plan, err := a.Compile(t.Context(), g)
		require.NoError(t, err)
		details += plan.Kernels()[0].Detail + ";"
	}
	for _, tile := range []string{"128×128", "128×64", "64×128", "64×64", "32×32"} {
		assert.Contains(t, details, "tile "+tile+";")
	}
}
