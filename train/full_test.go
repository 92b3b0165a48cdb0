//go:build full

package train

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/internal/pickle"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/sit"
)

func TestFullSizeStep(t *testing.T) {
	for name, open := range map[string]func(model.Tensors) (*model.Model, error){
		"edm2-img64-s": func(w model.Tensors) (*model.Model, error) { return edm2.Import(w, pickle.Value{}) },
		"sit-xl-2-256": func(w model.Tensors) (m *model.Model, err error) { m, _, err = sit.Import(w, 0); return m, err },
	} {
		t.Run(name, func(t *testing.T) {
			_, weights := fixture.FullSize(t, name)
			teacher, err := open(weights)
			require.NoError(t, err)
			m, err := teacher.NewStudent(0)
			require.NoError(t, err)

			s := Defaults(MeanFlow)
			s.Batch, s.Warmup = 1, 0
			trainer := trainFor(t, m, sized{m.Geometry}, s, 1)
			metrics, err := trainer.Metrics(t.Context())
			require.NoError(t, err)
			assert.Zero(t, metrics.Skipped)
			assert.Positive(t, metrics.IntervalError)
			assert.Positive(t, metrics.GradientNorm)

			first := m.Specs()[0].Name
			before, err := m.Weight(first)
			require.NoError(t, err)
			after, err := trainer.Model(t.Context()).Weight(first)
			require.NoError(t, err)
			assert.NotEqual(t, before, after)

			allocated := gputest.Engine(t).Device().Allocated()
			assert.Less(t, allocated, 18_000_000_000)
			t.Logf("%.1f GB on the device; refit error %.3f", float64(allocated)/1e9, m.RefitError)
		})
	}
}
