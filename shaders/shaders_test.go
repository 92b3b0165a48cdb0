package shaders

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLoopsPastTheBudgetAreRefused(t *testing.T) {
	sum := func(chunk int) error {
		_, err := Kernel{Body: SumColumns{Quads{1, 4}, Sum{Length: chunk, Chunk: chunk}}}.Source()
		return err
	}
	assert.NoError(t, sum(LoopBudget-1))
	assert.ErrorContains(t, sum(LoopBudget+1), "sum_columns would loop")
}
