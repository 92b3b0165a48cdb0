package main

import (
	"context"

	"github.com/spf13/pflag"
)

func distillCommand() command {
	return command{
		name: "distill", usage: "--teacher MODEL --couplings DIR --out DIR [--steps N]",
		example: "--teacher runs/fashion --couplings runs/fashion/pairs --out runs/fashion --steps 5000",
		summary: "Train a one-step student on a teacher's pairs, by MeanFlow",
		declare: func(flags *pflag.FlagSet) action {
			teacher := flags.String("teacher", "", "the teacher: a `MODEL` file, a run folder, an EDM2 .pkl or a SiT .pt")
			pairs := flags.String("couplings", "", "the folder `DIR` of its pairs")
			out := flags.String("out", "", "the run folder `DIR`; work found there is resumed")
			options := newRecipeFlags(flags, "")
			options.alias("steps", "distill.steps", "train for `N` steps in all (default 20000)")
			options.alias("batch", "distill.batch", "`N` pairs a step (default 128)")
			options.common()

			return func(ctx context.Context, app *app) error {
				runner, err := options.runner(app, "teacher", "couplings", "out")
				if err != nil {
					return err
				}
				student, err := runner.Distill(ctx, *teacher, *pairs, *out)
				if err == nil {
					app.printf("%s\n", student)
				}
				return err
			}
		},
	}
}
