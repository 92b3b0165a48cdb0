// Remeanflow turns a many-step flow or diffusion model into a one-step image
// generator. Run it with --help for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/settings"
)

// A command declares its flags, and returns what to do once they are parsed.
type command struct {
	name, usage, summary, example string
	arguments                     int
	// A resumable command saves its work when it is stopped. One that is alone takes no ranks.
	resumable, alone bool
	declare          func(*pflag.FlagSet) action
}

type action func(ctx context.Context, app *app) error

func commands() []command {
	return []command{demoCommand(), runCommand(), pretrainCommand(), coupleCommand(), distillCommand(),
		sampleCommand(), evalCommand(), exportCommand(), toyCommand(), infoCommand(), doctorCommand(), benchCommand()}
}

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }

func dispatch(ctx context.Context, args []string, app *app) error {
	stdout, stderr := app.stdout, app.stderr
	if len(args) == 2 && args[0] == "help" {
		args = []string{args[1], "--help"}
	}
	if len(args) == 0 {
		overview(stderr)
		return settings.Errorf("give a command")
	}
	if slices.Contains([]string{"help", "--help", "-h"}, args[0]) {
		overview(stdout)
		return nil
	}
	if args[0] == "--version" || args[0] == "version" {
		fmt.Fprintln(stdout, version())
		return nil
	}
	i := slices.IndexFunc(commands(), func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return settings.Errorf("there is no command %q; see remeanflow --help", args[0])
	}
	c := commands()[i]

	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	act := c.declare(flags)
	flags.StringVar(&app.selector, "device", os.Getenv("REMEANFLOW_DEVICE"),
		"`DEVICE`: auto, gpu, cpu, a number from doctor, or part of a name (default $REMEANFLOW_DEVICE, or auto)")
	var limit time.Duration
	if app.resumable = c.resumable; c.resumable {
		flags.DurationVar(&limit, "max-time", 0, "save and stop after this `DURATION`, such as 3h50m")
	}
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(stdout, "%s.\n\nUsage:\n  remeanflow %s %s\n\nFlags:\n%s\nExample:\n  remeanflow %s %s\n",
			c.summary, c.name, c.usage, flags.FlagUsagesWrapped(100), c.name, c.example)
		return nil
	case err != nil:
		return settings.Errorf("%v; see remeanflow %s --help", err, c.name)
	case flags.NArg() > c.arguments:
		return settings.Errorf("unexpected argument %q; usage: remeanflow %s %s", flags.Arg(c.arguments), c.name, c.usage)
	case flags.NArg() < c.arguments:
		return settings.Errorf("usage: remeanflow %s %s", c.name, c.usage)
	case flags.Changed("out") && flags.Lookup("out").Value.String() == "":
		return required(flags, "out")
	case limit < 0:
		return settings.Errorf("--max-time is %v; it must be above 0", limit)
	case c.alone && app.ranks != nil:
		return settings.Errorf("%s does not share its work; run it as one process", c.name)
	case limit > 0:
		defer time.AfterFunc(limit, func() { app.stop(errPaused) }).Stop()
	}
	defer app.close()
	return act(ctx, app)
}

func overview(w io.Writer) {
	fmt.Fprint(w, "remeanflow turns a many-step flow or diffusion model into a one-step image generator.\n\nCommands:\n")
	for _, c := range commands() {
		fmt.Fprintf(w, "  %-9s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nRun remeanflow COMMAND --help for a command's flags, and remeanflow --version for the build.\n")
}

// required names the first of some flags that has no value.
func required(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if !flags.Changed(name) || flags.Lookup(name).Value.String() == "" {
			return settings.Errorf("%s needs --%s", flags.Name(), name)
		}
	}
	return nil
}

// positive refuses a zero that would otherwise be taken to mean the default.
func positive(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if value := flags.Lookup(name).Value.String(); flags.Changed(name) && (value == "0" || value[0] == '-') {
			return settings.Errorf("--%s is %s; it must be above 0", name, value)
		}
	}
	return nil
}

// printable keeps text from files on one line, and away from the terminal's controls.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
