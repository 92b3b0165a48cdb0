package gpu

import (
	"fmt"

	"github.com/remeanflow/remeanflow/shaders"
)

// Lookup returns the rows ids [B] of a table [N,D], as [B,D]. The caller sees to
// it that every id is below N.
func (x *Tensor) Lookup(ids *Tensor) *Tensor {
	g := x.graph
	if len(x.view.Shape) != 2 || len(ids.view.Shape) != 1 {
		return g.Fail(fmt.Errorf("lookup of %v in %v: want a vector and a matrix", ids, x))
	}
	body := shaders.Embedding{Rows: ids.Dim(0), Cols: x.Dim(1)}
	y := g.kernel(Shape{body.Rows, body.Cols}, body, x.as("table"), ids.Reshape(-1, 1).as("ids"))

	// As a product, the gradient is summed in a fixed order with no atomics.
	return y.derive("lookup", edge{from: x, gradient: func(gy *Tensor) *Tensor {
		return g.contractRows(ids.OneHot(x.Dim(0)).factor(), gy.factor())
	}})
}

// OneHot turns ids [B] into [B,n], with a one in column ids[b] of row b. An id
// of n or more gives a row of zeros.
func (x *Tensor) OneHot(n int) *Tensor {
	columns := make([]float32, max(n, 0))
	for i := range columns {
		columns[i] = float32(i)
	}
	ids, column := align(x.Detach().Reshape(-1, 1), x.graph.Table(columns))
	return step("Quad(%s == %s)", ids, column)
}
