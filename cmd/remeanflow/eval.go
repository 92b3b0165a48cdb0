package main

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/internal/published"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/train/eval"
)

func evalCommand() command {
	return command{
		name: "eval", usage: "--model MODEL|--samples PATH --reference PATH",
		example: "--model runs/demo --reference builtin:fashion-mnist --neighbours nearest.png",
		summary: "Score samples against real images: FID, KID, precision and recall",
		declare: func(flags *pflag.FlagSet) action {
			var job eval.Job
			subject := declareSubject(flags)
			flags.StringVar(&job.Path, "samples", "", "score the images, ADM batch or statistics at this `PATH` instead")
			flags.StringVar(&job.Reference, "reference", "", "`PATH` of real images, or of statistics from pytorch-fid, ADM or EDM2")
			weights := flags.String("inception", "", "FID's weights: a `FILE`, inception to download them, or none (default any that were downloaded)")
			flags.StringVar((*string)(&job.Resize), "resize", "", "`NAME` of the convention: pytorch or tensorflow (default that of the statistics, or pytorch)")
			flags.IntVar(&job.Samples.Count, "count", 0, "score `N` of the model's samples (default 50000 for FID, otherwise 5000)")
			flags.Uint64Var(&job.Samples.Seed, "seed", 0, "seed `N` of the noise")
			sheet := flags.String("neighbours", "", "draw some samples beside their nearest real images, in this .png `FILE`")
			asJSON := flags.Bool("json", false, "print JSON")

			return func(ctx context.Context, app *app) (err error) {
				if (subject.path == "") == (job.Path == "") || job.Path != "" && flags.Changed("count") {
					return settings.Errorf("eval needs either --model, or --samples with no --count")
				}
				err = cmp.Or(required(flags, "reference"), positive(flags, "count"), settings.InRange("count", cmp.Or(job.Samples.Count, 2), 2, 10_000_000),
					settings.OneOf("resize", cmp.Or(job.Resize, inception.PyTorch), inception.PyTorch, inception.TensorFlow))
				if err != nil {
					return err
				}
				if *sheet != "" && !strings.EqualFold(filepath.Ext(*sheet), ".png") {
					return settings.Errorf("--neighbours is %s; it must end in .png", *sheet)
				}
				files := subject.loader(app)
				if *weights == "" && published.Cached(published.Inception) {
					*weights = published.Inception
				}
				count := 5000
				if *weights != "" && *weights != "none" {
					if job.Inception, err = files.Inception(ctx, *weights); err != nil {
						return err
					}
					defer job.Inception.Close()
					count = 50_000
				}
				if subject.path != "" {
					if err := subject.open(ctx, app); err != nil {
						return err
					}
					defer subject.close()
					s := &job.Samples
					s.Model, s.Options, s.VAE, s.Count = subject.model, subject.options, subject.vae, cmp.Or(s.Count, count)
				}
				if job.Reference, err = files.Path(ctx, job.Reference); err != nil {
					return err
				}
				return runEval(ctx, app, job, *sheet, *asJSON)
			}
		},
	}
}

func runEval(ctx context.Context, app *app, job eval.Job, sheetPath string, asJSON bool) (err error) {
	if job.Engine, err = app.open(); err != nil {
		return err
	}
	job.Ranks, job.Note, job.Sheet = app.ranks, app.note, sheetPath != ""
	job.Progress = func(stage string, done, total int) { app.progress(stage, done, total, "") }
	r, sheet, err := job.Run(ctx)
	if err != nil {
		return err
	}
	if r.FID == nil {
		app.note("this is not FID, which needs Inception's weights; --inception inception downloads them")
	}
	if app.endProgress(); asJSON {
		err = json.NewEncoder(app.stdout).Encode(r)
	} else {
		printScores(app, r)
	}
	if err == nil && sheet != nil && app.ranks.Leads() {
		err = picture.Save(sheetPath, sheet)
	}
	return err
}

func printScores(app *app, r eval.Result) {
	if r.Count > 0 {
		app.printf("%-16s %d\n", "samples", r.Count)
	}
	for _, line := range []struct {
		name  string
		value *float64
	}{{"FID", r.FID}, {"pixel distance", r.PixelDistance}, {"KID", r.KID}, {"precision", r.Precision}, {"recall", r.Recall}, {"class agreement", r.Agreement}} {
		if line.value != nil {
			app.printf("%-16s %.4g\n", line.name, *line.value)
		}
	}
	if r.Resize != "" {
		app.printf("%-16s %s\n", "resize", r.Resize)
	}
}
