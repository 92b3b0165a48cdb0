package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/train/recipe"
)

const dataUsage = "`PATH` of the images: a folder, zip or tar of pictures, IDX or CIFAR-10 files, .npy, .npz, or an EDM2 data set"

func pretrainCommand() command {
	return command{
		name: "pretrain", usage: "--data PATH --out DIR [--arch NAME] [--from MODEL] [--steps N]",
		example:   "--data /usr/share/datasets/fashion-mnist --out runs/fashion --steps 5000",
		resumable: true,
		summary:   "Train or fine-tune a many-step teacher by flow matching",
		declare: func(flags *pflag.FlagSet) action {
			options := newRecipeFlags(flags, "")
			options.alias("data", "data", dataUsage)
			out := flags.String("out", "", "the run folder `DIR`; work found there is resumed")
			options.alias("arch", "network.arch", "`NAME`: "+recipe.Architectures+" (default mlp)")
			options.pictures()
			options.alias("from", "network.from", "fine-tune this `MODEL` instead")
			options.alias("steps", "pretrain.steps", "train for `N` steps in all (default 20000)")
			options.alias("batch", "pretrain.batch", "`N` images a step (default 128)")
			options.common()

			return func(ctx context.Context, app *app) error {
				if flags.Changed("arch") && flags.Changed("from") {
					return settings.Errorf("give --arch or --from, not both: a model has its own architecture")
				}
				runner, err := options.runner(app, "out")
				if err != nil {
					return err
				}
				teacher, err := runner.Pretrain(ctx, *out)
				if err == nil {
					app.printf("%s\n", teacher)
				}
				return err
			}
		},
	}
}
