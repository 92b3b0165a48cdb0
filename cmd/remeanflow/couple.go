package main

import (
	"context"

	"github.com/spf13/pflag"
)

func coupleCommand() command {
	return command{
		name: "couple", usage: "--teacher MODEL --out DIR --count N",
		example: "--teacher runs/fashion --out runs/fashion/pairs --count 20000 --steps 8",
		summary: "Make reflow pairs: noise, with the image that a teacher turns it into",
		declare: func(flags *pflag.FlagSet) action {
			teacher := flags.String("teacher", "", "the teacher: a `MODEL` file, a run folder, an EDM2 .pkl or a SiT .pt")
			out := flags.String("out", "", "the folder `DIR` of the pairs; those found there are kept")
			options := newRecipeFlags(flags, "")
			options.alias("count", "couple.count", "make `N` pairs in all")
			options.alias("solver", "couple.solver", "`NAME`: heun or euler (default heun)")
			options.alias("steps", "couple.steps", "`N` solver steps (default 32)")
			options.alias("guidance", "couple.guidance", guidanceUsage+" (default 1)")
			options.alias("guide", "couple.guide", guideUsage)
			options.alias("batch", "couple.batch", batchUsage)
			options.common()

			return func(ctx context.Context, app *app) error {
				needs := []string{"teacher", "out", "count"}
				if flags.Changed("recipe") {
					needs = needs[:2]
				}
				runner, err := options.runner(app, needs...)
				if err != nil {
					return err
				}
				pairs, err := runner.Couple(ctx, *teacher, *out)
				if err == nil {
					app.printf("%d pairs in %s\n", pairs.Count, *out)
				}
				return err
			}
		},
	}
}
