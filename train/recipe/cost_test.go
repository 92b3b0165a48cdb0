package recipe

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
)

func TestAppendixBsWorkedExample(t *testing.T) {
	r, err := Load("imagenet64")
	require.NoError(t, err)
	cost := r.Cost(Unit{Forward: 102e9, Synthetic: 2 * 63, Real: 63})
	assert.InDelta(t, 48.8, cost.Pairs/1e18, 0.05)
	assert.InDelta(t, 3.26, cost.Training/1e18, 0.005)
	assert.Zero(t, cost.Pretraining)
}

func TestTheSavingIsAgainstThePapersSolver(t *testing.T) {
	r, err := Load("imagenet64")
	require.NoError(t, err)
	m := coupling.Manifest{Series: map[coupling.Kind]coupling.Series{coupling.Synthetic: {
		Count: 1, Order: coupling.Order{Asked: r.Couple.Method}, Choice: sample.Choice{Solver: sample.Adams, Steps: 21},
	}}}
	assert.Equal(t, []string{"synthetic pairs: 21 adams steps; 42 evaluations each, which saves 67% of the 126 for 32 heun steps"},
		r.Couple.Describe(m, model.Description{Path: edm2.Path()}))
}
