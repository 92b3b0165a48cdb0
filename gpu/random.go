package gpu

import (
	"fmt"
	"math"

	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/shaders"
)

// Normal draws standard normal numbers [B,cols]. keys is uint32 [B,4]: for each
// row a 64-bit seed and a 64-bit sample index, low words first. A number
// depends only on its row's key, the purpose and its column.
func Normal(keys *Tensor, purpose uint32, cols int) *Tensor {
	if len(keys.view.Shape) != 2 || keys.view.Shape[1] != 4 || keys.view.Value.Elem != u32 {
		return keys.graph.Fail(fmt.Errorf("random keys are %s %v; want u32 [B,4]", keys.view.Value.Elem, keys))
	}
	body := shaders.Random{Rows: keys.Dim(0), Cols: cols, Purpose: purpose, Rotations: random.Rotations()}
	return keys.graph.kernel(Shape{body.Rows, cols}, body, keys.as("keys"))
}

// Dropout zeroes a share of the elements of x [B,…], and scales the rest to keep
// the mean. keys and purpose are as for [Normal]. A value and its tangent share
// one mask.
func (x *Tensor) Dropout(share float64, keys *Tensor, purpose uint32) *Tensor {
	if share == 0 {
		return x
	}
	draws := Normal(keys, purpose, x.view.Shape.Len()/x.Dim(0))
	return x.Where(draws.Above(NormalQuantile(share)).Reshape(x.view.Shape...)).Scale(1 / (1 - share))
}

// NormalQuantile is the number that a share of [Normal]'s draws fall below.
func NormalQuantile(share float64) float64 { return math.Sqrt2 * math.Erfinv(2*share-1) }
