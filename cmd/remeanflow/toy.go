package main

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/train/toy"
)

func toyCommand() command {
	return command{
		name: "toy", usage: "[--out DIR] [--paper]", example: "--out runs/toy --ratio 3",
		alone:   true,
		summary: "Compare the one-step methods on points in the plane, as the paper's figure 2 does",
		declare: func(flags *pflag.FlagSet) action {
			out := flags.String("out", "runs/toy", "the folder `DIR` for toy.png and toy.json")
			paper := flags.Bool("paper", false, "use the paper's 20,000 steps of batch 1,024")
			steps := flags.Int("steps", 0, "each method's budget of `N` steps (default 6000)")
			batch := flags.Int("batch", 0, "`N` points a step (default 256)")
			ratio := flags.Float64("ratio", 1, "the target's modes weigh 1:`R`")
			seed := flags.Uint64("seed", 0, "seed `N` of all random numbers")

			return func(ctx context.Context, app *app) error {
				x := toy.Quick()
				if *paper {
					x = toy.Paper()
				}
				x.Steps, x.Batch, x.Ratio, x.Seed = cmp.Or(*steps, x.Steps), cmp.Or(*batch, x.Batch), *ratio, *seed
				x.Progress = func(stage string, done, total int) { app.progress(stage, done, total, "") }
				if err := cmp.Or(positive(flags, "steps", "batch"), x.Check()); err != nil {
					return err
				}
				return runToy(ctx, app, x, *out)
			}
		},
	}
}

func runToy(ctx context.Context, app *app, x toy.Experiment, dir string) error {
	e, err := app.open()
	if err != nil {
		return err
	}
	unlock, err := disk.Lock(dir, "toy.png")
	if err != nil {
		return err
	}
	defer unlock()
	outcome, err := x.Run(ctx, e)
	if err != nil {
		return err
	}
	app.printf("%-18s %11s %9s %9s\n", "", "evaluations", "outliers", "distance")
	for _, r := range outcome.Results {
		app.printf("%-18s %11d %8.2f%% %9.4f\n", r.Name, r.Evaluations, 100*r.Outliers, r.Distance)
	}
	app.printf("\n%d samples after %d steps of %d. An outlier is over 4 deviations from both of the target's means;\n"+
		"the distance is sliced Wasserstein.\nPicture: %s\n", toy.Samples, x.Steps, x.Batch, filepath.Join(dir, "toy.png"))

	figure, figureErr := outcome.Figure()
	table, tableErr := json.MarshalIndent(outcome, "", "  ")
	if err := cmp.Or(figureErr, tableErr); err != nil {
		return err
	}
	return cmp.Or(picture.Save(filepath.Join(dir, "toy.png"), figure), disk.WriteBytes(filepath.Join(dir, "toy.json"), table))
}
