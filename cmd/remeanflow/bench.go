package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/train/bench"
)

func benchCommand() command {
	return command{
		name: "bench", usage: "[--only TEXT] [--json]", example: "--only matmul",
		summary: "Measure kernels, training steps and sampling on a device",
		declare: func(flags *pflag.FlagSet) action {
			only := flags.String("only", "", "run only the groups whose name contains `TEXT`")
			asJSON := flags.Bool("json", false, "print JSON")

			return func(ctx context.Context, app *app) error {
				groups := slices.DeleteFunc(bench.Groups(), func(g bench.Group) bool { return !strings.Contains(g.Name, *only) })
				if len(groups) == 0 {
					return settings.Errorf("no benchmark's name contains %q", *only)
				}
				e, err := app.open()
				if err != nil {
					return err
				}
				report := struct {
					Device    string         `json:"device"`
					Precision string         `json:"precision"`
					Results   []bench.Result `json:"results"`
				}{Device: e.Device().Info().String(), Precision: "f32"}

				app.progress("bench", 0, len(groups), "")
				for i, g := range groups {
					results, err := g.Run(ctx, e)
					if err != nil {
						return fmt.Errorf("%s: %w", g.Name, err)
					}
					report.Results = append(report.Results, results...)
					app.progress("bench", i+1, len(groups), "")
				}
				if *asJSON {
					return json.NewEncoder(app.stdout).Encode(report)
				}
				app.printf("%s, %s\n", report.Device, report.Precision)
				printResults(app, report.Results)
				return nil
			}
		},
	}
}

func printResults(app *app, results []bench.Result) {
	for i, r := range results {
		rate := fmt.Sprintf("%9.1f GFLOP/s", r.GFLOPs)
		if r.GBs > 0 {
			rate = fmt.Sprintf("%9.1f GB/s", r.GBs)
		}
		if i == 0 || results[i-1].Group != r.Group {
			app.printf("\n%s\n", r.Group)
		} else {
			rate += fmt.Sprintf("  %6.2f× the time of the first", r.Relative)
		}
		app.printf("  %-24s %10.3f ms %s\n", r.Name, 1e3*r.Seconds, rate)
	}
}
