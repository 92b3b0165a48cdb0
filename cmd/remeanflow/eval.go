package main

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/sample/eval"
	"github.com/remeanflow/remeanflow/train/data"
)

func evalCommand() command {
	return command{
		name: "eval", usage: "--model MODEL --reference PATH",
		example: "--model runs/demo --reference /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz",
		summary: "Score a model's samples against real images",
		declare: func(flags *pflag.FlagSet) action {
			subject := declareSubject(flags)
			path := flags.String("reference", "", "the real images: "+dataUsage)
			count := flags.Int("count", 5000, "score `N` samples")
			seed := flags.Uint64("seed", 0, "seed `N` of the noise")
			asJSON := flags.Bool("json", false, "print JSON")

			return func(ctx context.Context, app *app) error {
				if err := cmp.Or(required(flags, "model", "reference"), settings.InRange("count", *count, 2, 100_000)); err != nil {
					return err
				}
				if err := subject.open(app); err != nil {
					return err
				}
				defer subject.close()
				reference, err := data.Open(*path)
				if err != nil {
					return err
				}
				defer reference.Close()
				e, err := app.open()
				if err != nil {
					return err
				}
				r, err := eval.Run(ctx, e, subject.model, subject.options, *seed, *count, reference)
				if err != nil {
					return err
				}
				if *asJSON {
					return json.NewEncoder(app.stdout).Encode(r)
				}
				app.printf("pixel distance   %.2f\nclass agreement  %.3f\n", r.PixelDistance, r.Agreement)
				return nil
			}
		},
	}
}
