// Remeanflow turns a many-step flow or diffusion model into a one-step image
// generator. Run it with --help for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/settings"
)

// A command declares its flags, and returns what to do once they are parsed.
type command struct {
	name, usage, summary, example string
	arguments                     int
	declare                       func(*pflag.FlagSet) action
}

type action func(ctx context.Context, app *app) error

func commands() []command {
	return []command{demoCommand(), runCommand(), pretrainCommand(), coupleCommand(), distillCommand(),
		sampleCommand(), evalCommand(), exportCommand(), toyCommand(), infoCommand(), doctorCommand(), benchCommand()}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit status: 0, 1 for a failure, or 2 for wrong usage.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := dispatch(ctx, args, stdout, stderr)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		err = errors.New("interrupted; the same command resumes any training or pairs")
	}
	fmt.Fprintln(stderr, "remeanflow:", printable(err.Error()))
	if _, ok := errors.AsType[*settings.Error](err); ok {
		return 2
	}
	return 1
}

func dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) error {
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
	i := slices.IndexFunc(commands(), func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return settings.Errorf("there is no command %q; see remeanflow --help", args[0])
	}
	c := commands()[i]

	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	act := c.declare(flags)
	app := &app{stdout: stdout, stderr: stderr}
	flags.StringVar(&app.selector, "device", os.Getenv("REMEANFLOW_DEVICE"),
		"`DEVICE`: auto, gpu, cpu, a number from doctor, or part of a name (default $REMEANFLOW_DEVICE, or auto)")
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
	}
	defer app.close()
	return act(ctx, app)
}

func overview(w io.Writer) {
	fmt.Fprint(w, "remeanflow turns a many-step flow or diffusion model into a one-step image generator.\n\nCommands:\n")
	for _, c := range commands() {
		fmt.Fprintf(w, "  %-9s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nRun remeanflow COMMAND --help for a command's flags.\n")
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
