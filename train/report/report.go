// Package report draws a run as one self-contained web page.
package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/train"
)

// File is the page's name in a run folder.
const File = "report.html"

// A Run is what the page needs besides the folder's metrics, scores and grids.
type Run struct {
	Dir     string
	Recipe  string // as TOML
	Classes []string
	// Pairs describes the store, and Lengths is a sample of its pairs' mean (z − x)².
	Pairs   []string
	Lengths []float32
	Cost    []Spent
}

// Spent is the multiply-adds of one part of the run so far.
type Spent struct {
	Name  string
	FLOPs float64
}

type page struct {
	Run
	Title   string
	Measure string
	Latest  []Score
	Plots   []figure
	Grids   []figure
}

type figure struct {
	Caption string
	Source  template.URL
}

func embedded(caption string, png []byte) figure {
	return figure{caption, template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(png))}
}

//go:embed report.html
var source string

var layout = template.Must(template.New(File).Funcs(template.FuncMap{
	"flops": func(x float64) string { return humanize.SIWithDigits(x, 2, "FLOPs") },
}).Parse(source))

// Write replaces the folder's page.
func Write(r Run) error {
	dir, err := filepath.Abs(r.Dir)
	if err != nil {
		return err
	}
	p := page{Run: r, Title: filepath.Base(dir)}
	metrics, err := train.ReadMetrics(r.Dir)
	if err != nil {
		return err
	}
	scores, err := ReadScores(r.Dir)
	if err != nil {
		return err
	}
	for _, s := range scores {
		p.Latest = append(slices.DeleteFunc(p.Latest, func(other Score) bool { return other.curve() == s.curve() }), s)
		p.Measure = s.Measure
	}
	for _, c := range charts(metrics, scores, r.Lengths) {
		var png bytes.Buffer
		if err := c.draw(&png); err != nil {
			return err
		}
		p.Plots = append(p.Plots, embedded(c.title, png.Bytes()))
	}
	for _, g := range latestGrids(r.Dir) {
		png, err := os.ReadFile(g.path)
		if err != nil {
			return disk.Describe("read", g.path, err)
		}
		p.Grids = append(p.Grids, embedded(g.caption, png))
	}
	return disk.Write(filepath.Join(r.Dir, File), func(w io.Writer) error { return layout.Execute(w, p) })
}
