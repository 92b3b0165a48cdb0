package train_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/data"
)

// The whole method, far too briefly to learn anything.
func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "run"))
	defer os.RemoveAll(dir)
	engine := must(gpu.Open(os.Getenv("REMEANFLOW_DEVICE")))
	defer engine.Close()

	fit := func(name string, start *model.Model, source train.Source, objective train.Objective) *model.Model {
		job := train.Job{Model: start, Source: source, Settings: train.Defaults(objective), Dir: dir, Name: name}
		job.Steps, job.Batch = 10, 4
		if err := train.Run(ctx, engine, job); err != nil {
			log.Panic(err)
		}
		return must(load.Open(job.ModelPath()))
	}

	images := must(data.Open(ctx, data.Builtin))
	fresh := must(model.New(mlp.Network{Width: 8, Depth: 1}, model.Description{
		Geometry: images.Geometry(), Classes: images.Classes, Encoding: images.Encoding, Path: mlp.Path(),
	}, 0))
	teacher := fit("teacher", fresh, images, train.FlowMatching)
	defer teacher.Close()

	must(coupling.Generate(ctx, engine, coupling.Job{Teacher: teacher, Dir: dir + "/pairs", Count: 32}))
	pairs := must(coupling.Open(ctx, dir+"/pairs"))
	defer pairs.Close()
	student := fit("student", must(teacher.NewStudent(0)), pairs, train.MeanFlow)
	defer student.Close()

	sampler := must(sample.New(ctx, engine, student, sample.Options{Batch: 2}))
	defer sampler.Close()
	x := must(sampler.Generate(ctx, sample.Noise{Seed: 1}, []int{must(student.Class("bag"))}))
	fmt.Println(student.Geometry.Image(model.ToPixels(x)).Bounds(), "in", sampler.Evaluations(), "evaluation")
	// Output: (0,0)-(28,28) in 1 evaluation
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
