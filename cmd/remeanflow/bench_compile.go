package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/train/bench"
)

// compileBench is bench --compile-only.
func compileBench(ctx context.Context, app *app, b *bench.Bench, cases []bench.Case, dump string, asJSON bool) error {
	d := app.engine.Device()
	report := struct {
		Device  string          `json:"device"`
		Results []bench.Summary `json:"results"`
	}{Device: d.Info().String()}
	table := benchTable(app, asJSON)
	for i, c := range cases {
		s, err := b.Compile(ctx, c)
		if err != nil {
			return err
		}
		sources := slices.DeleteFunc(s.Sources, func(s *bench.Source) bool { return s.Alternative })
		if dump != "" { // first, in case a shader does not compile
			if err := dumpSources(dump, c, sources); err != nil {
				return err
			}
		}
		var shaders []device.Shader
		for _, source := range sources {
			shaders = append(shaders, source.Shader)
		}
		if err := d.Compile(ctx, shaders...); err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		s.Sources = nil
		report.Results = append(report.Results, s)
		printSummary(table, s, i == 0 || cases[i-1].Group != c.Group)
	}
	if !asJSON {
		return nil
	}
	return json.NewEncoder(app.stdout).Encode(report)
}

var notInFileNames = regexp.MustCompile(`[^a-z0-9]+`)

// dumpSources names each shader by its contents, so that workloads share files and none
// replaces another, and lists a workload's in a text file.
func dumpSources(dir string, c bench.Case, sources []*bench.Source) error {
	var index []byte
	for _, s := range sources {
		if s.Dispatches == 0 { // it only folds constants
			continue
		}
		sum := sha256.Sum256([]byte(s.Source))
		name := fmt.Sprintf("%s-%x.wgsl", s.Name, sum[:6])
		if err := disk.WriteBytes(filepath.Join(dir, name), []byte(s.Source)); err != nil {
			return err
		}
		index = fmt.Appendf(index, "%s\t%d dispatches\t%v\t%s\n", name, s.Dispatches, s.Result, s.Detail)
	}
	return disk.WriteBytes(filepath.Join(dir, notInFileNames.ReplaceAllString(c.String(), "-")+".tsv"), index)
}

func printSummary(w io.Writer, s bench.Summary, firstOfGroup bool) {
	if firstOfGroup {
		fmt.Fprintf(w, "\n%-48s %5s %10s %7s %9s %9s %12s\n", s.Group, "batch", "dispatches", "shaders", "moved", "memory", "tensor cores")
	}
	fmt.Fprintf(w, "  %-26s %-19s %5d %10d %7d %9s %9s %11.1f%%\n", s.Name, s.Label(), max(s.Batch, 1), s.Dispatches, s.Shaders,
		humanize.SIWithDigits(float64(s.BytesMoved), 1, "B"), humanize.IBytes(uint64(s.PeakBytes)), 100*s.TensorCoreShare)
}
