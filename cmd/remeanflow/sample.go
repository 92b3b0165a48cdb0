package main

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/output"
)

const (
	guidanceUsage = "guidance strength `W`; 1 is none"
	guideUsage    = "guide away from this weaker `MODEL`, not from the null class"
	headsUsage    = "`N` attention heads in a SiT checkpoint, which does not store them (default by its width)"
	batchUsage    = "`N` images on the device at once; it changes only the speed (default by the model's size)"
)

func sampleCommand() command {
	return command{
		name: "sample", usage: "--model MODEL --out PATH",
		example: "--model runs/demo --class sneaker --count 16 --out sneakers.png",
		summary: "Generate images, in one step from a student or in many from a teacher",
		declare: func(flags *pflag.FlagSet) action {
			var options sample.Options
			var request output.Request
			path := flags.String("model", "", "a `MODEL` file, a run folder, an EDM2 .pkl or a SiT .pt")
			out := flags.String("out", "", "`PATH`: a .png grid, an ADM .npz batch, raw .npy values, or a folder of PNG files")
			flags.IntVar(&request.Count, "count", 0, "make `N` images (default 100, or as many as the given files hold)")
			flags.Uint64Var(&request.Seed, "seed", 0, "seed `N` of the noise")
			flags.StringVar(&request.Class, "class", "", "a class's `NAME` or number (default each class in turn)")
			flags.StringVar((*string)(&options.Solver), "solver", "", "`NAME`: meanflow (a student's default), heun (a teacher's) or euler")
			flags.IntVar(&options.Steps, "steps", 0, "`N` solver steps (default 1 for meanflow, otherwise 32)")
			flags.Float64Var(&options.Guidance, "guidance", 1, guidanceUsage)
			guide := flags.String("guide", "", guideUsage)
			vae := flags.String("vae", "", "the diffusers folder `DIR` of the VAE that decodes a latent model")
			loader := loader(flags)
			flags.IntVar(&options.Batch, "batch", 0, batchUsage)
			flags.StringVar(&request.NoiseFile, "noise", "", "start from the unit noise [N,C,H,W] in this .npy `FILE`")
			flags.StringVar(&request.LabelsFile, "labels", "", "take the labels [N] from this .npy `FILE`")

			return func(ctx context.Context, app *app) error {
				err := cmp.Or(required(flags, "model", "out"), positive(flags, "count", "steps", "guidance", "batch"), options.Check())
				if err != nil {
					return err
				}
				m, err := loader(app).Open(*path)
				if err != nil {
					return err
				}
				defer m.Close()
				if *guide != "" {
					if options.Guide, err = loader(app).Teacher(*guide); err != nil {
						return err
					}
					defer options.Guide.Close()
				}
				if *vae != "" {
					if request.VAE, err = load.VAE(*vae); err != nil {
						return err
					}
					defer request.VAE.Close()
				}
				job, err := request.Prepare(m, options, *out)
				if err != nil {
					return err
				}
				defer job.Close()
				e, err := app.open()
				if err != nil {
					return err
				}
				evaluations, err := job.Run(ctx, e, func(done int) { app.progress("sample", done, job.Count(), "") })
				if err == nil {
					app.printf("%d images in %s\nevaluations per sample: %d\n", job.Count(), *out, evaluations)
				}
				return err
			}
		},
	}
}
