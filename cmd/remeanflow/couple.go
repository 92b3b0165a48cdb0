package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train/recipe"
)

const (
	teacherUsage = "the teacher: " + modelUsage
	encoderUsage = "the diffusers folder `DIR` of the VAE between pictures and a latent model, or sd-vae-ft-mse"
)

func coupleCommand() command {
	return command{
		name: "couple", usage: "--teacher MODEL --out DIR [--count N] [--real N --data PATH] [--import FILE]",
		example:   "--teacher runs/fashion --out runs/fashion/pairs --count 20000",
		resumable: true,
		summary:   "Make reflow pairs: noise, with the image that a teacher's flow joins it to",
		declare: func(flags *pflag.FlagSet) action {
			options := newRecipeFlags(flags, "")
			options.alias("teacher", "teacher", teacherUsage)
			out := flags.String("out", "", "the folder `DIR` of the pairs, or a run folder; those found there are kept")
			options.alias("count", "couple.count", "make `N` synthetic pairs in all, from noise")
			options.alias("real", "couple.real", "make `N` real pairs in all, from the data's images and their mirrors")
			options.alias("data", "data", dataUsage)
			options.alias("vae", "vae", encoderUsage)
			options.alias("balance", "couple.balance", "`NAME` of the synthetic pairs' labels: uniform, or data to follow --data (default uniform)")
			options.alias("import", "couple.import.images", "add the pairs in this `FILE`: a .npz of x, z and labels, or a .npy of images")
			options.alias("noise", "couple.import.noise", "the .npy `FILE` of the imported images' noise")
			options.alias("labels", "couple.import.labels", "the .npy `FILE` of their labels")
			options.alias("solver", "couple.solver", "`NAME`: auto, heun, euler, adams or exponential (default auto, or heun with --steps)")
			options.alias("steps", "couple.steps", "`N` solver steps; for auto, the Heun steps to match (default 32)")
			options.alias("tolerance", "couple.tolerance", toleranceUsage)
			options.alias("guidance", "couple.guidance", guidanceUsage+" (default 1)")
			options.alias("guide", "couple.guide", guideUsage)
			options.alias("guidance-interval", "couple.guidance_interval", intervalUsage)
			options.alias("batch", "couple.batch", batchUsage)
			shard := flags.String("shard", "0/1", "make only share `I/N` of the shards, with I from 0 to N − 1")
			options.common()

			return func(ctx context.Context, app *app) error {
				needs := []string{"teacher", "out", "count"}
				if flags.Changed("recipe") {
					needs = needs[1:2]
				} else if !flags.Changed("count") && (flags.Changed("real") || flags.Changed("import")) {
					needs, options.sets = needs[:2], slices.Insert(options.sets, 0, "couple.count=0")
				}
				share, err := coupling.ParseShare(*shard)
				if err = cmp.Or(err, positive(flags, "steps", "tolerance")); err != nil {
					return err
				}
				runner, err := options.teacherRunner(app, needs...)
				if err != nil {
					return err
				}
				*out = recipe.PairsIn(*out)
				pairs, err := runner.Couple(ctx, runner.Recipe.Teacher, *out, share)
				if err != nil {
					return err
				}
				if share.N > 1 {
					app.printf("share %s of ", *shard)
				}
				app.printf("%v in %s\n", pairs, *out)
				for _, kind := range coupling.Kinds() {
					if series := pairs.Series[kind]; series.Count > 0 && series.Solver != "" {
						app.printf("%s: %v\n", kind, series.Choice)
					}
				}
				return nil
			}
		},
	}
}
