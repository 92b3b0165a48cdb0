package gpu

import (
	"fmt"

	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/shaders"
)

// Normal draws standard normal numbers [B,cols]. keys is uint32 [B,4]: for each
// row a 64-bit seed and a 64-bit sample index, low words first. A number
// depends only on its row's key, the purpose and its column.
func Normal(keys *Tensor, purpose uint32, cols int) *Tensor {
	if len(keys.shape) != 2 || keys.shape[1] != 4 || keys.value.dtype != U32 {
		return keys.graph.Fail(fmt.Errorf("random keys are %s %v; want u32 [B,4]", keys.value.dtype, keys))
	}
	body := shaders.Random{Quads: shaders.Quads{Rows: keys.Dim(0), Cols: cols}, Purpose: purpose, Rotations: random.Rotations()}
	return keys.graph.kernel(Shape{body.Rows, cols}, body, keys.as("keys"))
}
