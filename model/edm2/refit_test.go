package edm2

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func TestSphereFitBeatsEveryPointOfTheCircle(t *testing.T) {
	a := mat.NewDense(3, 2, []float64{2, 1, 0, 1, -1, 0.5})
	fit, err := newSphereFit(a)
	require.NoError(t, err)
	for name, target := range map[string][]float64{"outside": {9, -4, 2}, "inside": {0.1, 0.2, 0}, "zero": {0, 0, 0}} {
		y := mat.NewVecDense(3, target)
		misfit := func(w mat.Vector) float64 {
			var r mat.VecDense
			r.MulVec(a, w)
			r.SubVec(&r, y)
			return r.Norm(2)
		}
		w := fit.solve(y)
		assert.InDelta(t, 1, w.Norm(2), 1e-9, name)
		for degrees := range 360 {
			sin, cos := math.Sincos(float64(degrees) * math.Pi / 180)
			require.LessOrEqual(t, misfit(w), misfit(mat.NewVecDense(2, []float64{sin, cos}))+1e-9, name)
		}
	}
}
