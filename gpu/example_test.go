package gpu_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/remeanflow/remeanflow/gpu"
)

// One statement of y = x² gives its value, its tangent and its gradient.
func Example() {
	ctx := context.Background()
	engine, err := gpu.Open(os.Getenv("REMEANFLOW_DEVICE"))
	if err != nil {
		log.Panic(err)
	}
	defer engine.Close()
	arena := engine.NewArena()
	defer arena.Release()
	in, out := arena.Floats(1, 2), arena.Floats(3, 2)

	g := engine.NewGraph()
	x := g.Read(in).WithTangent(g.Table([]float32{1, 10}).Reshape(1, 2))
	y := x.Mul(x)
	g.Write(out, y.Detach().Concat(0, y.Tangent()).Concat(0, g.Gradients(y, x)[0]))

	plan, err := arena.Compile(ctx, g)
	if err != nil {
		log.Panic(err)
	}
	if err := errors.Join(in.Upload([]float32{3, 4}), plan.Run(ctx)); err != nil {
		log.Panic(err)
	}
	fmt.Println(out.Download(ctx))
	// Output: [9 16 6 80 6 8] <nil>
}
