package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/train/bench"
)

func benchCommand() command {
	return command{
		name: "bench", usage: "[--full] [--only PATTERN] [--profile | --compile-only] [--json]", example: "--full --only 'sit.*meanflow' --profile",
		alone:   true,
		summary: "Measure kernels, training steps and sampling on a device",
		declare: func(flags *pflag.FlagSet) action {
			var options bench.Options
			flags.BoolVar(&options.Full, "full", false, "measure EDM2-S, SiT-XL/2 and the VAE, not small networks; it needs 20 GB")
			path := flags.String("model", "", "measure this teacher `MODEL` instead")
			loader := loader(flags)
			flags.IntVar(&options.Batch, "batch", 0, "`N` images at once (default 128; with --full 16, or 4 on a software driver)")
			only := flags.String("only", "", "run only the workloads whose \"group name precision\" matches the regular expression `PATTERN`")
			flags.BoolVar(&options.Profile, "profile", false, "rank each workload's kernels by time")
			declareArithmetics(flags, &options.Arithmetic)
			tune := flags.Bool("tune", true, "time each large kernel's tiles first, as every command does on a GPU")
			compileOnly := flags.Bool("compile-only", false, "build the pipelines and describe the plans; allocate and run nothing")
			dump := flags.String("dump", "", "write the plans' WGSL to the folder `DIR`; it implies --compile-only")
			asJSON := flags.Bool("json", false, "print JSON, and the table on standard error")

			return func(ctx context.Context, app *app) error {
				pattern, err := regexp.Compile(*only)
				if err != nil {
					return settings.Errorf("--only: %v", err)
				}
				if err := cmp.Or(settings.InRange("batch", options.Batch, 0, 65536), options.Validate()); err != nil {
					return err
				}
				if flags.Changed("dump") && *dump == "" {
					return required(flags, "dump")
				}
				if *compileOnly = *compileOnly || *dump != ""; *compileOnly && options.Profile {
					return settings.Errorf("--profile runs the kernels, and --compile-only runs nothing")
				}
				if *path != "" {
					if options.Model, err = loader(app).Teacher(ctx, *path); err != nil {
						return err
					}
					defer options.Model.Close()
				}
				e, err := app.open()
				if err == nil {
					err = e.Supports(options.Arithmetic)
				}
				if err != nil {
					return err
				}
				if options.TensorCores == gpu.TensorCoresAuto && !e.HasTensorCores() && !*compileOnly {
					options.TensorCores = gpu.TensorCoresOff // their emulation is not worth timing unasked
				}
				if !*tune {
					e = e.Tuned("")
				}
				b := bench.New(e, options)
				defer b.Close()
				cases := slices.DeleteFunc(b.Cases(), func(c bench.Case) bool {
					return !pattern.MatchString(c.String()) || *compileOnly && !c.HasPlans()
				})
				switch {
				case len(cases) == 0:
					return settings.Errorf("no workload's name matches %q", pattern)
				case *compileOnly:
					return compileBench(ctx, app, b, cases, *dump, *asJSON)
				default:
					return runBench(ctx, app, b, cases, *asJSON)
				}
			}
		},
	}
}

// A benchReport is the JSON. Its networks let another program build the same ones.
type benchReport struct {
	Device   string                  `json:"device"`
	Results  []bench.Result          `json:"results"`
	Networks map[string]benchNetwork `json:"networks"`
}

type benchNetwork struct {
	Metadata map[string]string    `json:"metadata"` // as in a model file, of a guided student
	Shapes   map[string]gpu.Shape `json:"shapes"`
}

// benchTable begins the table for people. Beside JSON it is the progress.
func benchTable(app *app, asJSON bool) io.Writer {
	app.endProgress()
	info, w := app.engine.Device().Info(), app.stdout
	if asJSON {
		w = app.stderr
	}
	if advice := buildAdvice(info); advice != "" {
		app.note(advice)
	}
	fmt.Fprintln(w, info)
	return w
}

func runBench(ctx context.Context, app *app, b *bench.Bench, cases []bench.Case, asJSON bool) (err error) {
	report := benchReport{Device: app.engine.Device().Info().String()}
	table := benchTable(app, asJSON)
	for i, c := range cases {
		r, err := b.Run(ctx, c)
		if err != nil {
			return err
		}
		report.Results = append(report.Results, r)
		printResult(table, r, i == 0 || cases[i-1].Group != c.Group) // at once, since a full run is long
	}
	if !asJSON {
		return nil
	}
	if report.Networks, err = describeNetworks(b.Options, cases); err != nil {
		return err
	}
	return json.NewEncoder(app.stdout).Encode(report)
}

func describeNetworks(options bench.Options, cases []bench.Case) (map[string]benchNetwork, error) {
	networks := map[string]benchNetwork{}
	for _, n := range options.Networks() {
		if !slices.ContainsFunc(cases, func(c bench.Case) bool { return c.Group == n.Name }) {
			continue
		}
		m, err := n.Teacher()
		if err == nil {
			m, err = m.NewStudent(0)
		}
		if err == nil {
			m, err = m.NewGuided(2)
		}
		if err != nil {
			return nil, err
		}
		described := benchNetwork{Shapes: map[string]gpu.Shape{}}
		for _, p := range m.Params() {
			described.Shapes[p.Name] = append(gpu.Shape{}, p.Shape...)
		}
		if _, described.Metadata, err = m.Contents(); err != nil {
			return nil, err
		}
		networks[n.Name] = described
	}
	return networks, nil
}

func printResult(w io.Writer, r bench.Result, firstOfGroup bool) {
	const ranked = 20
	if firstOfGroup {
		title := r.Group
		if r.Batch > 0 {
			title += fmt.Sprint(", batch ", r.Batch)
		}
		fmt.Fprintf(w, "\n%-48s %13s %18s %8s %5s %9s\n", title, "time", "rate", "of peak", "busy", "memory")
	}
	rate := fmt.Sprintf("%.1f GFLOP/s", r.GFLOPs)
	if r.GBs > 0 {
		rate = fmt.Sprintf("%.1f GB/s", r.GBs)
	}
	fmt.Fprintf(w, "  %-26s %-19s %10.3f ms %18s %7.0f%% %4.0f%% %9s\n",
		r.Name, r.Label(), 1e3*r.Seconds, rate, 100*r.Share, 100*r.Busy, humanize.IBytes(uint64(r.Memory)))

	var total float64
	for _, k := range r.Kernels {
		total += k.Seconds
	}
	for _, k := range r.Kernels[:min(len(r.Kernels), ranked)] {
		fmt.Fprintf(w, "    %5.1f%% %10.3f ms %4d× %s", 100*k.Seconds/total, 1e3*k.Seconds, k.Count, k.Name)
		if k.GFLOP > 0 {
			fmt.Fprintf(w, ", %.1f GFLOP/s", k.GFLOP/k.Seconds)
		}
		fmt.Fprintf(w, "\n")
	}
}
