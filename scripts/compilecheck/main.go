//go:build linux

// Compilecheck compiles the plans of EDM2-S and SiT-XL/2 with one of Mesa's GPU compilers, and
// prints the registers, spills and inner loops of their GEMMs. It fails if a plan on tensor
// cores misses a bound. Run it through make compile-check, which provides the drivers.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/train/bench"
)

// workloads are measured at these batches.
var workloads = []struct {
	name  string
	batch int
}{{"teacher evaluation", 64}, {"meanflow step", 16}}

type options struct {
	vendor         string
	plans, kernels *regexp.Regexp
	asked          gpu.Arithmetic
	alternatives   bool
	listings       string
}

func main() {
	log.SetFlags(0)
	o := options{plans: regexp.MustCompile(""), kernels: regexp.MustCompile("")}
	pflag.TextVar(o.plans, "only", o.plans, "compile only the plans whose name matches `PATTERN`")
	pflag.TextVar(o.kernels, "kernels", o.kernels, "and of those, only the kernels that match `PATTERN`")
	pflag.StringVar((*string)(&o.asked.Precision), "precision", "auto", "f32, f16, or auto for the lowest")
	pflag.StringVar((*string)(&o.asked.TensorCores), "tensor-cores", "auto", "on, off, or auto for on where there are any")
	pflag.BoolVar(&o.alternatives, "alternatives", false, "also compile the tiles that timing may prefer")
	pflag.StringVar(&o.listings, "listings", "", "write each kernel's machine code to the folder `DIR`")
	pflag.Parse()
	if o.vendor = pflag.Arg(0); compilers[o.vendor].read == nil {
		log.Fatal("usage: compilecheck nvidia|amd|apple [FLAG...]")
	}
	if err := run(context.Background(), o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	for name, value := range compilers[o.vendor].debug {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	var e *gpu.Engine
	if _, err := printedBy(func() (err error) { e, err = gpu.Open("gpu"); return err }); err != nil {
		return err
	}
	defer e.Close()
	if err := e.Supports(o.asked); err != nil {
		return err
	}
	offered := e.Arithmetics(o.asked)
	c := checker{options: o, device: e.Device(), known: map[string]measures{}}
	var missed error
	for _, w := range workloads {
		b := bench.New(e, bench.Options{Full: true, Batch: w.batch, Arithmetic: offered[len(offered)-1]})
		for _, plan := range b.Cases() {
			if plan.Name != w.name || !o.plans.MatchString(plan.String()) {
				continue
			}
			summary, err := b.Compile(ctx, plan)
			if err != nil {
				return err
			}
			rows, err := c.compile(ctx, summary)
			if err != nil {
				return err
			}
			fmt.Printf("\n%s: %v, batch %d\n", o.vendor, plan, summary.Batch)
			missed = errors.Join(missed, report(os.Stdout, o.vendor, summary, rows))
		}
	}
	if len(c.known) == 0 {
		return errors.New("no kernel matches")
	}
	return missed
}

// A checker compiles each shader once, since the device would not print it again.
type checker struct {
	options
	device *device.Device
	known  map[string]measures // by source
}

func (c checker) compile(ctx context.Context, s bench.Summary) (rows []row, err error) {
	for _, source := range s.Sources {
		if source.Alternative && !c.alternatives || !c.kernels.MatchString(source.String()) {
			continue
		}
		if _, known := c.known[source.Source]; !known {
			if c.known[source.Source], err = c.measure(ctx, source); err != nil {
				return nil, err
			}
		}
		rows = append(rows, row{source, c.known[source.Source]})
	}
	return rows, nil
}

func (c checker) measure(ctx context.Context, source *bench.Source) (measures, error) {
	compiler := compilers[c.vendor]
	printed, err := printedBy(func() error { return c.device.Compile(ctx, source.Shader) })
	if err != nil {
		return measures{}, err
	}
	l, multiplies := compiler.read(printed), compiler.arithmetic
	if l.registers == 0 || len(l.code) == 0 {
		return measures{}, fmt.Errorf("cannot read what the compiler printed for %v", source)
	}
	if source.Name == cooperative {
		multiplies = compiler.matrix
	}
	l.findInnerLoop(multiplies)
	return l.measures, c.save(source, l.text)
}

var notInFileNames = regexp.MustCompile(`\W+`)

func (c checker) save(source *bench.Source, text string) error {
	if c.listings == "" {
		return nil
	}
	name := fmt.Sprintf("%s/%s-%03d-%s.txt", c.listings, c.vendor, len(c.known), notInFileNames.ReplaceAllString(source.String(), "-"))
	return errors.Join(os.MkdirAll(c.listings, 0o777), os.WriteFile(name, []byte(text), 0o666))
}

// printedBy collects what C code writes to standard output and standard error during a call.
func printedBy(call func() error) (printed string, err error) {
	file, err := os.CreateTemp(os.Getenv("XDG_RUNTIME_DIR"), "compilecheck")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	for _, stream := range []int{syscall.Stdout, syscall.Stderr} {
		saved, err := syscall.Dup(stream)
		if err != nil {
			return "", err
		}
		defer syscall.Close(saved)
		defer syscall.Dup3(saved, stream, 0) //nolint:errcheck // there would be nowhere to report it
		if err := syscall.Dup3(int(file.Fd()), stream, 0); err != nil {
			return "", err
		}
	}
	err = call()
	flushC()
	text, failed := os.ReadFile(file.Name())
	return string(text), errors.Join(err, failed)
}
