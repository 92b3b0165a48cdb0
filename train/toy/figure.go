package toy

import (
	"fmt"
	"image"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	vgdraw "gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/remeanflow/remeanflow/internal/chart"
)

// So many samples are drawn in a panel, and so many of them with their paths.
const (
	drawn  = 1024
	traced = 128
)

// Figure draws the six panels: independent couplings, and then each model's paths.
func (o Outcome) Figure() (image.Image, error) {
	panels := make([][]*plot.Plot, 2)
	for i, r := range o.Results {
		title := fmt.Sprintf("%s, %d steps", r.Name, r.Evaluations)
		switch r.Evaluations {
		case 0:
			title = "Independent couplings"
		case 1:
			title = fmt.Sprintf("%s, 1 step: %.2f%% outliers", r.Name, 100*r.Outliers)
		}
		p, err := panel(fmt.Sprintf("(%c) %s", 'a'+i, title), r.paths)
		if err != nil {
			return nil, err
		}
		panels[i/3] = append(panels[i/3], p)
	}
	canvas := vgimg.NewWith(vgimg.UseWH(900, 520), vgimg.UseDPI(110))
	tiles := vgdraw.Tiles{Rows: 2, Cols: 3, PadX: 12, PadY: 12, PadTop: 10, PadLeft: 10, PadRight: 10}
	for i, p := range append(panels[0], panels[1]...) {
		p.Draw(tiles.At(vgdraw.New(canvas), i%3, i/3))
	}
	return canvas.Image(), nil
}

func panel(title string, states [][]float32) (*plot.Plot, error) {
	p := chart.New(title, "", "")
	at := func(state []float32, i int) plotter.XY {
		return plotter.XY{X: float64(state[2*i]), Y: float64(state[2*i+1])}
	}
	var sources, hits, misses plotter.XYs
	for i, last := 0, states[len(states)-1]; i < drawn; i++ {
		sources = append(sources, at(states[0], i))
		missed := stray(last[2*i:], mixture(3, 1))
		if missed {
			misses = append(misses, at(last, i))
		} else {
			hits = append(hits, at(last, i))
		}
		if i < traced || missed {
			line := &plotter.Line{Color: color.NRGBA{90, 90, 90, 70}, Width: 0.5}
			for _, state := range states {
				line.XYs = append(line.XYs, at(state, i))
			}
			p.Add(line)
		}
	}
	for i, xys := range []plotter.XYs{sources, hits, misses} {
		dots, err := plotter.NewScatter(xys)
		if err != nil {
			return nil, err
		}
		dots.GlyphStyle = vgdraw.GlyphStyle{Color: chart.Colour([]int{0, 2, 1}[i]), Radius: vg.Length(1 + i/2), Shape: vgdraw.CircleGlyph{}}
		p.Add(dots)
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = -4.8, 4.8, -3.8, 3.8
	p.HideAxes()
	return p, nil
}
