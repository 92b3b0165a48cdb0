package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/settings"
)

func doctorCommand() command {
	return command{
		name: "doctor", usage: "[--only TEXT]", example: "--device 0",
		summary: "List the adapters, and check every kernel on one of them against float64",
		declare: func(flags *pflag.FlagSet) action {
			only := flags.String("only", "", "run only the checks whose name contains `TEXT`")
			both := flags.Bool("all-schedules", false, "also check the schedule that this device does not use")
			var asked gpu.Arithmetic
			declareArithmetics(flags, &asked)

			return func(ctx context.Context, app *app) error {
				if err := asked.Validate(); err != nil {
					return err
				}
				adapters, err := device.Adapters()
				if err != nil {
					return err
				}
				for i, info := range adapters {
					if app.printf("adapter %d: %s", i, info); info.UUID != "" {
						app.printf(", %d MiB, at %s, UUID %s", info.Memory>>20, info.Bus, info.UUID)
					}
					app.printf("\n")
				}
				e, err := app.open()
				if err != nil {
					return err
				}
				if err := e.Supports(asked); err != nil {
					return err
				}
				describeDevice(app, e)

				schedules := []gpu.Schedule{e.Schedule()}
				if *both {
					schedules = []gpu.Schedule{gpu.Tiled, gpu.Direct}
				}
				var engines []*gpu.Engine
				for _, schedule := range schedules {
					for _, a := range e.Arithmetics(asked) {
						engines = append(engines, e.With(schedule).Using(a))
					}
				}
				return checkKernels(ctx, app, engines, *only)
			}
		},
	}
}

func describeDevice(app *app, e *gpu.Engine) {
	t := e.Device().Limits()
	app.printf("checking %s: %d MiB a binding, %d KiB of workgroup memory", e.Device().Info().Name, t.BindingBytes>>20, t.WorkgroupBytes>>10)
	if t.MatrixSide > 0 {
		app.printf(", cooperative matrices of %d×%d on subgroups of %d to %d", t.MatrixSide, t.MatrixSide, t.MinSubgroup, t.MaxSubgroup)
	}
	app.printf("\n")
	if err := e.Offers(gpu.Half); err != nil {
		app.printf("f16 is not checked: %v\n", err)
	} else if err := e.Supports(gpu.Arithmetic{TensorCores: gpu.TensorCoresOn}); err != nil {
		app.printf("tensor cores are not checked: %v\n", err)
	}
	if advice := buildAdvice(e.Device().Info()); advice != "" {
		app.printf("%s\n", advice)
	}
	app.printf("\n")
}

func checkKernels(ctx context.Context, app *app, engines []*gpu.Engine, only string) error {
	passed, failed := 0, 0
	for _, e := range engines {
		for _, c := range check.For(e.Arithmetic()) {
			if !strings.Contains(c.Name, only) {
				continue
			}
			switch worst, err := c.Run(ctx, e); {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err != nil:
				failed++
				app.printf("FAIL %s %-6s %s: %v\n", e.Arithmetic().Label(), e.Schedule(), c.Name, err)
			default:
				passed++
				app.printf("ok   %s %-6s %-56s %3.0f%% of the tolerance\n", e.Arithmetic().Label(), e.Schedule(), c.Name, 100*worst)
			}
		}
	}
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %d checks failed; do not trust this device's results", failed, passed+failed)
	case passed == 0:
		return settings.Errorf("no check's name contains %q", only)
	}
	app.printf("\nall %d checks passed\n", passed)
	return nil
}
