// Package picture reads pictures, crops them, and lays them out on a sheet.
package picture

import (
	"image"
	"image/color"
	"image/png"
	"io"
	"sync"

	"golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// The size of a caption's characters, in pixels.
const (
	CharWidth  = 7
	LineHeight = 13
)

// A Sheet is a white canvas.
type Sheet struct{ *image.RGBA }

// NewSheet makes a sheet of a size.
func NewSheet(size image.Point) Sheet {
	s := Sheet{image.NewRGBA(image.Rectangle{Max: size})}
	draw.Draw(s, s.Rect, image.White, image.Point{}, draw.Src)
	return s
}

// A Grid is a sheet with cells of one size, in rows.
type Grid struct {
	Sheet
	cell    image.Point
	columns int
}

const gap = 2

// NewGrid makes a grid for so many images.
func NewGrid(size image.Point, count, columns int) Grid {
	g := Grid{cell: size.Add(image.Pt(gap, gap)), columns: min(columns, count)}
	g.Sheet = NewSheet(image.Pt(gap+g.columns*g.cell.X, gap+(count+columns-1)/columns*g.cell.Y))
	return g
}

// Cell is the top left corner of image i.
func (g Grid) Cell(i int) image.Point {
	return image.Pt(gap+i%g.columns*g.cell.X, gap+i/g.columns*g.cell.Y)
}

// Put draws an image with its top left corner at a point, enlarged zoom times.
func (s Sheet) Put(at image.Point, img image.Image, zoom int) {
	to := image.Rectangle{Min: at, Max: at.Add(img.Bounds().Size().Mul(zoom))}
	draw.NearestNeighbor.Scale(s.RGBA, to, img, img.Bounds(), draw.Src, nil)
}

// Caption writes one line with its top left corner at a point.
func (s Sheet) Caption(at image.Point, text string) {
	face := basicfont.Face7x13
	pen := font.Drawer{Dst: s, Src: image.NewUniform(color.Black), Face: face, Dot: fixed.P(at.X, at.Y+face.Ascent)}
	pen.DrawString(text)
}

// encoder reuses its compressors, each of which takes longer to set up than a small
// image does to encode.
var encoder = png.Encoder{BufferPool: new(buffers)}

type buffers struct{ pool sync.Pool }

func (b *buffers) Put(buffer *png.EncoderBuffer) { b.pool.Put(buffer) }

func (b *buffers) Get() *png.EncoderBuffer {
	buffer, _ := b.pool.Get().(*png.EncoderBuffer)
	return buffer
}

// Save writes an image as a PNG file, atomically.
func Save(path string, img image.Image) error {
	return disk.Write(path, func(w io.Writer) error { return encoder.Encode(w, img) })
}
