package main

import (
	"context"

	"github.com/spf13/pflag"
)

func runCommand() command {
	return command{
		name: "run", usage: "--recipe NAME|FILE --out DIR [--teacher MODEL] [--data PATH]",
		example: "--recipe small --data /usr/share/datasets/fashion-mnist --out runs/fashion",
		summary: "Run every stage of a recipe: pretrain, couple and distill",
		declare: func(flags *pflag.FlagSet) action {
			out := flags.String("out", "", "the run folder `DIR`; work found there is resumed")
			options := newRecipeFlags(flags, "")
			options.alias("teacher", "teacher", "use this `MODEL` instead of pretraining one")
			options.alias("data", "data", dataUsage)
			options.common()

			return func(ctx context.Context, app *app) error {
				runner, err := options.runner(app, "recipe", "out")
				if err != nil {
					return err
				}
				student, err := runner.Run(ctx, *out)
				if err == nil {
					app.printf("%s\n", student)
				}
				return err
			}
		},
	}
}
