package device

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLocalHeap(t *testing.T) {
	size := localHeap(open(t).Info())
	assert.GreaterOrEqual(t, size, uint64(128<<20))
	assert.Less(t, size, uint64(1<<44))
	assert.Zero(t, localHeap(Info{Name: "no such adapter"}))
}
