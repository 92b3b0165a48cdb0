package score

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/remeanflow/remeanflow/gpu"
)

// tileValues bounds each array of a product of two sets, which is taken in tiles.
const tileValues = 1 << 23

// products calls visit with each row of a·bᵀ, in order, for a [M,size] and b [N,size].
// The row is valid only during the call.
func products(ctx context.Context, e *gpu.Engine, a, b []float32, size int, visit func(i int, row []float32)) error {
	arena, n := e.NewArena(), len(b)/size
	defer arena.Release()
	rows, columns := min(len(a)/size, 256), min(n, max(tileValues/size, 1), tileValues/256)

	g, left := e.NewGraph(), arena.Floats(rows, size)
	var tiles []*gpu.Array
	for part := range slices.Chunk(b, columns*size) {
		right := g.Constant(gpu.Shape{len(part) / size, size}, func() ([]float32, error) { return part, nil })
		tiles = append(tiles, arena.Floats(rows, len(part)/size))
		g.Write(tiles[len(tiles)-1], g.Read(left).MatMul(right.T()))
	}
	plan, err := arena.Compile(ctx, g)
	if err != nil {
		return err
	}
	block, padded := make([]float32, rows*n), make([]float32, rows*size)
	for first := 0; first*size < len(a); first += rows {
		count := copy(padded, a[first*size:]) / size
		if err := left.Upload(padded); err != nil {
			return err
		}
		if err := plan.Run(ctx); err != nil {
			return err
		}
		for j, tile := range tiles {
			values, err := tile.Download(ctx)
			if err != nil {
				return err
			}
			for i, width := 0, len(values)/rows; i < count; i++ {
				copy(block[i*n+j*columns:], values[i*width:][:width])
			}
		}
		for i := range count {
			visit(first+i, block[i*n:][:n])
		}
	}
	return nil
}

// Distances is like products, with the squared distances from a's row to each of b's.
func Distances(ctx context.Context, e *gpu.Engine, a, b []float32, size int, visit func(i int, squared []float32)) error {
	lengths := func(x []float32) (squared []float32) {
		for row := range slices.Chunk(x, size) {
			v := blas32.Vector{N: size, Inc: 1, Data: row}
			squared = append(squared, blas32.Dot(v, v))
		}
		return squared
	}
	ofA, ofB := lengths(a), lengths(b)
	return products(ctx, e, a, b, size, func(i int, row []float32) {
		for j, product := range row {
			row[j] = max(ofA[i]+ofB[j]-2*product, 0)
		}
		visit(i, row)
	})
}
