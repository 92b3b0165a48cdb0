package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/train/demo"
)

func demoCommand() command {
	return command{
		name: "demo", usage: "[--out DIR] [--full DIR]", example: "--out runs/demo",
		resumable: true,
		summary:   "Run the whole method on built-in Fashion-MNIST images, in minutes",
		declare: func(flags *pflag.FlagSet) action {
			out := flags.String("out", "runs/demo", "the run folder `DIR`")
			options := newRecipeFlags(flags, "demo")
			options.alias("full", "data", "run the recipe fashion instead, on all of Fashion-MNIST's IDX files in `DIR`; it takes a CPU an hour or two")
			options.common()

			return func(ctx context.Context, app *app) error {
				if flags.Changed("full") {
					options.name = "fashion"
				}
				runner, err := options.runner(app)
				if err == nil {
					err = demo.CheckData(ctx, runner.Recipe.Data)
				}
				if err != nil {
					return err
				}
				if _, err := runner.Run(ctx, *out); err != nil {
					return err
				}
				results, err := demo.Compare(ctx, runner.Engine, *out)
				if err != nil {
					return err
				}
				app.printf("%-18s %11s %9s\n", "", "evaluations", "distance")
				for _, r := range results {
					app.printf("%-18s %11d %9.2f\n", r.Name, r.Evaluations, r.Distance)
				}
				app.printf("\nFréchet distance of %d samples to the test set, on its top 64 principal components; lower is better.\n", demo.Samples)
				app.printf("Pictures: %s\n", filepath.Join(*out, demo.PictureFile))
				return nil
			}
		},
	}
}
