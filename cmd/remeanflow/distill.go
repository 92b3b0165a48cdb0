package main

import (
	"context"

	"github.com/spf13/pflag"
)

func distillCommand() command {
	return command{
		name: "distill", usage: "--teacher MODEL --couplings DIR --out DIR [--steps N] [--guidance W]",
		example:   "--teacher runs/fashion --couplings runs/fashion/pairs --out runs/fashion --steps 5000",
		resumable: true,
		summary:   "Train a one-step student on a teacher's pairs, by MeanFlow",
		declare: func(flags *pflag.FlagSet) action {
			options := newRecipeFlags(flags, "")
			options.alias("teacher", "teacher", teacherUsage)
			pairs := flags.String("couplings", "", "the folder `DIR` of its pairs")
			out := flags.String("out", "", "the run folder `DIR`; work found there is resumed")
			options.alias("steps", "distill.steps", "train the first stage for `N` steps in all (default 20000)")
			options.alias("batch", "distill.batch", "`N` pairs a step (default 128)")
			options.alias("guidance", "guided.max_guidance", "add a second stage, so that sample takes any --guidance up to `W`")
			options.alias("from", "distill.from", "run only that stage, from the first stage in this `MODEL` file or run folder")
			options.alias("method", "distill.method", "`NAME`: remeanflow, or the baseline rectified, meanflow or distilled (default remeanflow)")
			options.alias("data", "data", dataUsage+", for meanflow and distilled")
			options.alias("vae", "vae", encoderUsage)
			options.common()

			return func(ctx context.Context, app *app) error {
				runner, err := options.teacherRunner(app, "out")
				if err != nil {
					return err
				}
				students, err := runner.Distill(ctx, runner.Recipe.Teacher, *pairs, *out)
				app.list(students)
				return err
			}
		},
	}
}
