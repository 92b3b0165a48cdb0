// Package chart gives the project's plots one look.
package chart

import (
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg/draw"
)

// New starts a plot.
func New(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	for _, style := range []*text.Style{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	}
	p.Title.TextStyle.Font.Size, p.Legend.Top = 12, true
	return p
}

// Colour is the i-th of a palette that the colour-blind can tell apart (Okabe and Ito's).
func Colour(i int) color.Color {
	palette := []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255}, {86, 180, 233, 255}}
	return palette[i%len(palette)]
}

// Curve adds the i-th line to a plot, with a dot at each point if they are few.
func Curve(p *plot.Plot, i int, name string, points plotter.XYs) error {
	line, dots, err := plotter.NewLinePoints(points)
	if err != nil {
		return err
	}
	line.Color, line.Width = Colour(i), 1.5
	dots.GlyphStyle = draw.GlyphStyle{Color: Colour(i), Radius: 2.5, Shape: draw.CircleGlyph{}}
	if p.Add(line); len(points) <= 24 {
		p.Add(dots)
	}
	p.Legend.Add(name, line)
	return nil
}

// Logarithmic makes an axis so, with labels at 1, 2 and 5 times the powers of ten.
// All its values must be above 0, and added already.
func Logarithmic(axis *plot.Axis) {
	axis.Min, axis.Max, axis.Scale = axis.Min/1.1, axis.Max*1.1, plot.LogScale{}
	if axis.Max < 4*axis.Min { // the usual marks suit a narrow range
		return
	}
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for power := math.Floor(math.Log10(low)); power <= math.Log10(high); power++ {
			for digit := 1.0; digit < 10; digit++ {
				tick := plot.Tick{Value: digit * math.Pow(10, power)}
				if digit == 1 || high < 1000*low && (digit == 2 || digit == 5) || high < 10*low {
					tick.Label = strconv.FormatFloat(tick.Value, 'g', 5, 64)
				}
				ticks = append(ticks, tick)
			}
		}
		return ticks
	})
}
