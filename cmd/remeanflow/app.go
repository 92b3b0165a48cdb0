package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/train/recipe"
)

// An app is what commands share: the two streams, the device and the progress
// display. Results go to stdout, and everything else to stderr.
type app struct {
	stdout, stderr io.Writer
	selector       string
	ranks          *ranks.Group // nil for a process on its own
	stop           context.CancelCauseFunc
	resumable      bool

	engine *gpu.Engine
	named  bool     // the device has been
	meter  *meter   // nil before any work
	notes  []string // each is said once
}

// open gives each rank a GPU of its own, unless the user has picked the devices.
func (a *app) open() (_ *gpu.Engine, err error) {
	selector, shareOut := a.selector, a.ranks != nil && slices.Contains([]string{"", "auto", "gpu"}, a.selector)
	if shareOut {
		if selector, err = device.ForRank(a.ranks.Local()); err != nil {
			return nil, err
		}
	}
	if a.engine, err = gpu.Open(cmp.Or(selector, a.selector)); err != nil || !shareOut {
		return a.engine, err
	}
	all, err := ranks.Exchange(a.ranks, a.engine.Device().Info())
	for rank, info := range all {
		if other := slices.Index(all, info); other < rank && info.Kind != device.Software && strings.Trim(info.UUID, "0-") != "" {
			return nil, fmt.Errorf("ranks %d and %d would share the GPU %s; start one rank for each GPU", other, rank, info.UUID)
		}
	}
	return a.engine, err
}

func (a *app) close() {
	a.endProgress()
	if a.engine != nil {
		a.engine.Close()
	}
}

// progress shows how far a stage has come. The device is named at the first
// call, so that a command which fails early prints only its error.
func (a *app) progress(stage string, done, total int, note string) {
	if a.engine != nil && !a.named {
		a.named = true
		a.endProgress()
		if info := a.engine.Device().Info(); info.Kind == device.Software && a.selector != "cpu" {
			fmt.Fprintf(a.stderr, "no GPU found: using the software driver %s\n", info.Name)
		} else {
			fmt.Fprintf(a.stderr, "using %s\n", info)
		}
		if advice := buildAdvice(a.engine.Device().Info()); advice != "" {
			fmt.Fprintln(a.stderr, advice)
		}
		if a.ranks != nil {
			fmt.Fprintf(a.stderr, "this is the first of %d ranks\n", a.ranks.Size())
		}
	}
	if a.meter == nil || a.meter.stage != stage || a.meter.total != total {
		a.endProgress()
		if a.meter = newMeter(a.stderr, stage, done, total); a.engine != nil {
			a.meter.idle = a.engine.Device().Idle
		}
	}
	a.meter.update(done, note)
}

// buildAdvice is for the portable build on a GPU that deserves the other, and otherwise "".
func buildAdvice(info device.Info) string {
	if device.BuiltWithHalf || !info.TensorCores || info.Kind == device.Software {
		return ""
	}
	return "this GPU has tensor cores, which the portable build cannot use; make build TAGS=wgpunext gives the fast one"
}

// follow is progress with no note.
func (a *app) follow(stage string) func(done, total int) {
	return func(done, total int) { a.progress(stage, done, total, "") }
}

func (a *app) note(text string) {
	if slices.Contains(a.notes, text) {
		return
	}
	if a.notes = append(a.notes, text); a.meter != nil {
		a.meter.say(printable(text))
	} else {
		fmt.Fprintln(a.stderr, printable(text))
	}
}

// loader declares --heads, for a command that has no recipe.
func loader(flags *pflag.FlagSet) func(*app) load.Options {
	heads := flags.Int("heads", 0, headsUsage)
	return func(a *app) load.Options {
		return load.Options{Heads: *heads, Note: a.note, Progress: a.follow("download")}
	}
}

// endProgress leaves the terminal ready for results.
func (a *app) endProgress() {
	if a.meter != nil {
		a.meter.end()
	}
}

func (a *app) printf(format string, args ...any) {
	a.endProgress()
	fmt.Fprintf(a.stdout, format, args...)
}

func (a *app) list(lines []string) {
	for _, line := range lines {
		a.printf("%s\n", line)
	}
}

// runner opens the device for a recipe.
func (a *app) runner(r recipe.Recipe) (recipe.Runner, error) {
	e, err := a.open()
	return recipe.Runner{Engine: e, Recipe: r, Ranks: a.ranks, Note: a.note, Progress: func(p recipe.Progress) {
		var note strings.Builder
		if m := p.Metrics; m.Step > 0 {
			fmt.Fprintf(&note, "loss %.4f", m.Loss)
			if m.Skipped > 0 {
				fmt.Fprintf(&note, ", %d skipped", m.Skipped)
			}
		}
		a.progress(p.Stage, p.Done, p.Total, note.String())
	}}, err
}
