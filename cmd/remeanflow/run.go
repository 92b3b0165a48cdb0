package main

import (
	"context"
	"fmt"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/train/recipe"
)

func runCommand() command {
	return command{
		name: "run", usage: "--recipe NAME|FILE --out DIR [--teacher MODEL] [--data PATH] [--dry-run]",
		example:   "--recipe small --data photos --out runs/photos",
		resumable: true,
		summary:   "Run every stage of a recipe: pretrain, couple and distill",
		declare: func(flags *pflag.FlagSet) action {
			out := flags.String("out", "", "the run folder `DIR`; work found there is resumed")
			options := newRecipeFlags(flags, "")
			options.alias("teacher", "teacher", "use this `MODEL` instead of pretraining one")
			options.alias("data", "data", dataUsage)
			options.alias("guide", "couple.guide", guideUsage)
			options.pictures()
			dry := flags.Bool("dry-run", false, "print the time, memory, disk and cost, from a short measurement, and stop")
			options.common()

			return func(ctx context.Context, app *app) error {
				runner, err := options.runner(app, "recipe", "out")
				if err != nil {
					return err
				}
				if *dry {
					return dryRun(ctx, app, runner, *out)
				}
				students, err := runner.Run(ctx, *out)
				app.list(students)
				return err
			}
		},
	}
}

func dryRun(ctx context.Context, app *app, runner recipe.Runner, dir string) error {
	e, err := runner.Estimate(ctx, dir)
	if err != nil {
		return err
	}
	app.printf("Estimated for one %s, from the beginning:\n\n", runner.Engine.Device().Info())
	total := recipe.Stage{Name: "total"}
	for _, s := range e.Stages {
		total.Seconds, total.Memory, total.Disk = total.Seconds+s.Seconds, max(total.Memory, s.Memory), total.Disk+s.Disk
	}
	table := tabwriter.NewWriter(app.stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "stage\twork\ttime\tGPU memory\tdisk")
	for _, s := range append(e.Stages, total) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", s.Name, s.Work, roughly(s.Seconds), humanize.IBytes(uint64(s.Memory)), humanize.IBytes(uint64(s.Disk)))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	app.printf("\n")
	app.list(e.Solvers)
	flops := func(x float64) string { return humanize.SIWithDigits(x, 2, "FLOPs") }
	app.printf("cost, at one FLOP a multiply-add: pairs %s, training %s", flops(e.Cost.Pairs), flops(e.Cost.Training))
	if e.Cost.Pretraining > 0 {
		app.printf(", pretraining %s", flops(e.Cost.Pretraining))
	}
	if app.printf("\n"); e.Obstacle != nil {
		return fmt.Errorf("the run would not start: %w", e.Obstacle)
	}
	return nil
}

func roughly(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < 2*minute:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 3*day:
		return fmt.Sprintf("%.1f h", seconds/hour)
	}
	return fmt.Sprintf("%.1f days", seconds/day)
}
