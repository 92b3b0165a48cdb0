package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/model/export"
)

func exportCommand() command {
	return command{
		name: "export", usage: "--model MODEL --out DIR", example: "--model runs/demo --out exported",
		alone:   true,
		summary: "Write a model as safetensors, with a PyTorch module that samples it",
		declare: func(flags *pflag.FlagSet) action {
			path := flags.String("model", "", modelUsage)
			out := flags.String("out", "", "the folder `DIR` for "+export.WeightsFile+" and "+export.ModuleFile)
			loader := loader(flags)

			return func(ctx context.Context, app *app) error {
				if err := required(flags, "model", "out"); err != nil {
					return err
				}
				m, err := loader(app).Open(ctx, *path)
				if err != nil {
					return err
				}
				defer m.Close()
				if err := export.Write(m, *out); err != nil {
					return err
				}
				app.list([]string{filepath.Join(*out, export.WeightsFile), filepath.Join(*out, export.ModuleFile)})
				return nil
			}
		},
	}
}
