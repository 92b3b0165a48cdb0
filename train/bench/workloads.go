package bench

import (
	"context"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/data"
	"github.com/remeanflow/remeanflow/train/recipe"
)

func stepGroups() []Group {
	return []Group{
		{"demo training step", []preparer{trainingStep(train.FlowMatching), trainingStep(train.MeanFlow)}, false},
		{"demo sampling, 1024 images", []preparer{sampling(train.MeanFlow), sampling(train.FlowMatching)}, false},
	}
}

// A subject is the demo's network, untrained, as a teacher or as a student.
type subject struct {
	recipe   recipe.Recipe
	images   *data.Set
	model    *model.Model
	settings train.Settings
}

func newSubject(objective train.Objective) (s subject, err error) {
	if s.recipe, err = recipe.Load("demo"); err != nil {
		return s, err
	}
	if s.images, err = data.Open(s.recipe.Data); err != nil {
		return s, err
	}
	s.settings = s.recipe.Pretrain
	if s.model, err = s.recipe.Network.Start(s.images, 0, load.Options{}); err == nil && objective == train.MeanFlow {
		s.settings = s.recipe.Distill.Settings
		s.model, err = s.model.NewStudent(0)
	}
	return s, err
}

// trainingStep is a whole step: loading the batch, the gradient and the update.
func trainingStep(objective train.Objective) preparer {
	return func(ctx context.Context, e *gpu.Engine) (workload, error) {
		s, err := newSubject(objective)
		if err != nil {
			return workload{}, err
		}
		t, err := train.New(ctx, e, s.model, s.images, s.settings)
		if err != nil {
			return workload{}, err
		}
		return workload{name: string(objective), flops: t.FLOPs(), run: t.Step, close: t.Close}, nil
	}
}

func sampling(objective train.Objective) preparer {
	return func(ctx context.Context, e *gpu.Engine) (workload, error) {
		const count = 1024
		s, err := newSubject(objective)
		if err != nil {
			return workload{}, err
		}
		name, method := "teacher, 8 Heun steps", sample.Method{Steps: 8}
		if s.model.Student {
			name, method = "student, 1 step", sample.Method{}
		}
		sampler, err := sample.New(ctx, e, s.model, sample.Options{Method: method, Batch: count})
		if err != nil {
			return workload{}, err
		}
		return workload{
			name: name, flops: s.model.FLOPs() * float64(count*sampler.Evaluations()), close: sampler.Close,
			run: func(ctx context.Context) error {
				_, err := sampler.Generate(ctx, sample.Noise{}, sample.Cycle(s.model, 0, count))
				return err
			},
		}, nil
	}
}
