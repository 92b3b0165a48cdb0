package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/train/recipe"
)

const dataUsage = "`PATH` of the images: IDX files, or an EDM2 data set of pixels or latents"

func pretrainCommand() command {
	return command{
		name: "pretrain", usage: "--data PATH --out DIR [--arch NAME] [--from MODEL] [--steps N]",
		example: "--data /usr/share/datasets/fashion-mnist --out runs/fashion --steps 5000",
		summary: "Train or fine-tune a many-step teacher by flow matching",
		declare: func(flags *pflag.FlagSet) action {
			settings := newRecipeFlags(flags, "")
			settings.alias("data", "data", dataUsage)
			out := flags.String("out", "", "the run folder `DIR`; work found there is resumed")
			settings.alias("arch", "network.arch", "`NAME`: "+recipe.Architectures+" (default mlp)")
			settings.alias("from", "network.from", "fine-tune this `MODEL` instead")
			settings.alias("steps", "pretrain.steps", "train for `N` steps in all (default 20000)")
			settings.alias("batch", "pretrain.batch", "`N` images a step (default 128)")
			settings.common()

			return func(ctx context.Context, app *app) error {
				runner, err := settings.runner(app, "out")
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
