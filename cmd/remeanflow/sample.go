package main

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/sample/output"
)

func sampleCommand() command {
	return command{
		name: "sample", usage: "--model MODEL --out PATH",
		example: "--model runs/demo --class sneaker --count 16 --out sneakers.png",
		summary: "Generate images, in one step from a student or in many from a teacher",
		declare: func(flags *pflag.FlagSet) action {
			var request output.Request
			subject := declareSubject(flags)
			out := flags.String("out", "", "`PATH`: a .png grid, an ADM .npz batch, raw .npy values, or a folder of PNG files")
			flags.IntVar(&request.Count, "count", 0, "make `N` images (default 100, or as many as the given files hold)")
			flags.Uint64Var(&request.Seed, "seed", 0, "seed `N` of the noise")
			flags.StringVar(&request.Class, "class", "", "a class's `NAME` or number (default each class in turn)")
			flags.StringVar(&request.NoiseFile, "noise", "", "start from the unit noise [N,C,H,W] in this .npy `FILE`")
			flags.StringVar(&request.LabelsFile, "labels", "", "take the labels [N] from this .npy `FILE`")

			return func(ctx context.Context, app *app) error {
				if err := cmp.Or(required(flags, "model", "out"), positive(flags, "count")); err != nil {
					return err
				}
				if err := subject.open(ctx, app); err != nil {
					return err
				}
				defer subject.close()
				request.VAE, request.Ranks, request.Note = subject.vae, app.ranks, app.note
				job, err := request.Prepare(subject.model, subject.options, *out)
				if err != nil {
					return err
				}
				defer job.Close()
				e, err := app.open()
				if err != nil {
					return err
				}
				result, err := job.Run(ctx, e, func(done int) { app.progress("sample", done, job.Count(), "") })
				if err != nil {
					return err
				}
				if app.printf("%d images in %s\n", job.Count(), *out); result.Target > 0 {
					app.printf("solver: %v\n", result.Choice)
				}
				app.printf("evaluations per sample: %d\n", result.Evaluations)
				return nil
			}
		},
	}
}
