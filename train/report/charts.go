package report

import (
	"io"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/remeanflow/remeanflow/internal/chart"
	"github.com/remeanflow/remeanflow/train"
)

// A graph is curves over the steps, or a histogram.
type graph struct {
	title, unit string
	names       []string
	curves      map[string]plotter.XYs
	histogram   plotter.Values
}

// add leaves out what a logarithmic axis cannot show.
func (g *graph) add(name string, step int, y float64) {
	if !(y > 0) {
		return
	}
	if g.curves[name] == nil {
		g.names = append(g.names, name)
	}
	g.curves[name] = append(g.curves[name], plotter.XY{X: float64(step), Y: y})
}

func charts(metrics []train.StageMetrics, scores []Score, lengths []float32) []*graph {
	newGraph := func(title, unit string) *graph {
		return &graph{title: title, unit: unit, curves: map[string]plotter.XYs{}}
	}
	distance, last := newGraph("Score", "distance"), 0
	for _, s := range scores {
		if s.Stage != "teacher" {
			distance.add(s.curve(), s.Step, s.Distance)
			last = max(last, s.Step)
		}
	}
	for _, s := range scores {
		if s.Stage == "teacher" && last > 0 {
			distance.add(s.curve(), 0, s.Distance)
			distance.add(s.curve(), last, s.Distance)
		}
	}
	loss, instant, interval := newGraph("Loss", "loss"), newGraph("Error where r = t", "mean square"), newGraph("Error where r < t", "mean square")
	for _, m := range metrics {
		loss.add(m.Stage, m.Step, m.Loss)
		instant.add(m.Stage, m.Step, m.InstantError)
		interval.add(m.Stage, m.Step, m.IntervalError)
	}
	pairs := newGraph("Distance within a pair", "pairs")
	for _, length := range lengths {
		pairs.histogram = append(pairs.histogram, math.Sqrt(float64(length)))
	}
	return slices.DeleteFunc([]*graph{distance, loss, instant, interval, pairs}, func(g *graph) bool { return g.names == nil && g.histogram == nil })
}

func (g *graph) draw(png io.Writer) error {
	p := chart.New("", "step", g.unit)
	// A stage's first curve has the same colour in every graph.
	stages, others := []string{"teacher", "student", "guided"}, 3
	for _, name := range g.names {
		stage, _, _ := strings.Cut(name, ",")
		colour := slices.Index(stages, stage)
		if colour < 0 {
			colour, others = others, others+1
		} else {
			stages[colour] = ""
		}
		if err := chart.Curve(p, colour, name, g.curves[name]); err != nil {
			return err
		}
	}
	if g.histogram == nil {
		p.X.Min = 0
		chart.Logarithmic(&p.Y)
	} else {
		bars, err := plotter.NewHist(g.histogram, 40)
		if err != nil {
			return err
		}
		bars.FillColor, bars.Color, p.X.Label.Text = chart.Colour(0), chart.Colour(0), "root mean square of z − x"
		p.Add(bars)
	}
	canvas := vgimg.NewWith(vgimg.UseWH(330, 230), vgimg.UseDPI(144))
	p.Draw(draw.Crop(draw.New(canvas), 4, -8, 4, -8))
	_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(png)
	return err
}
