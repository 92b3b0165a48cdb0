package picture

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/gif"  // a format to recognise
	_ "image/jpeg" // likewise
	"math"

	"github.com/bep/imagemeta"
	_ "golang.org/x/image/bmp" // likewise
	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	_ "golang.org/x/image/tiff" // likewise
	_ "golang.org/x/image/webp" // likewise
)

// maxPixels is the size of the largest picture that is decoded.
const maxPixels = 100_000_000

// Decode reads a picture by its content, turns it upright, and lays it on white. Of an
// animation it takes the first frame. The error is [image.ErrFormat] for other content.
func Decode(contents []byte) (*image.RGBA, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(contents))
	if err != nil {
		return nil, err
	}
	if pixels := float64(config.Width) * float64(config.Height); pixels > maxPixels || pixels == 0 {
		return nil, fmt.Errorf("it is %d×%d, and a picture must have from 1 to %d million pixels", config.Width, config.Height, maxPixels/1_000_000)
	}
	decoded, _, err := image.Decode(bytes.NewReader(contents))
	if err != nil {
		return nil, err
	}
	if format == "webp" {
		toFullRange(decoded)
	}
	return upright(onWhite(decoded, image.Rect(0, 0, config.Width, config.Height)), orientation(contents, format)), nil
}

func onWhite(img image.Image, canvas image.Rectangle) *image.RGBA {
	if known, ok := img.(interface{ Opaque() bool }); ok && known.Opaque() && img.Bounds() == canvas {
		return RGBA(img)
	}
	sheet := NewSheet(canvas.Size())
	draw.Draw(sheet.RGBA, canvas, img, image.Point{}, draw.Over)
	return sheet.RGBA
}

// toFullRange mends lossy WebP, whose planes have video's range. The decoder returns
// them as they are, in a type that has JPEG's.
func toFullRange(img image.Image) {
	planes, ok := img.(*image.YCbCr)
	if withAlpha, has := img.(*image.NYCbCrA); has {
		planes, ok = &withAlpha.YCbCr, true
	}
	if !ok {
		return
	}
	stretch := func(plane []byte, from, span, to float64) {
		for i, v := range plane {
			plane[i] = byte(min(max((float64(v)-from)*255/span+to+0.5, 0), 255))
		}
	}
	stretch(planes.Y, 16, 219, 0)
	stretch(planes.Cb, 128, 224, 128)
	stretch(planes.Cr, 128, 224, 128)
}

// orientation is EXIF's, from 1 to 8. Damaged metadata does not spoil a picture.
func orientation(contents []byte, format string) int {
	found := 1
	formats := map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.WebP, "tiff": imagemeta.TIFF}
	if known, ok := formats[format]; ok {
		_, _ = imagemeta.Decode(imagemeta.Options{
			R: bytes.NewReader(contents), ImageFormat: known, Sources: imagemeta.EXIF,
			HandleTag: func(tag imagemeta.TagInfo) error {
				if value, ok := tag.Value.(uint16); ok && tag.Tag == "Orientation" {
					found = int(value)
					return imagemeta.ErrStopWalking
				}
				return nil
			},
		})
	}
	return found
}

func upright(img *image.RGBA, orientation int) *image.RGBA {
	size := img.Rect.Size()
	w, h := float64(size.X), float64(size.Y)
	turn, ok := map[int]f64.Aff3{
		2: {-1, 0, w, 0, 1, 0}, 3: {-1, 0, w, 0, -1, h}, 4: {1, 0, 0, 0, -1, h},
		5: {0, 1, 0, 1, 0, 0}, 6: {0, -1, h, 1, 0, 0}, 7: {0, -1, h, -1, 0, w}, 8: {0, 1, 0, -1, 0, w},
	}[orientation]
	if !ok {
		return img
	}
	if orientation >= 5 {
		size.X, size.Y = size.Y, size.X
	}
	turned := image.NewRGBA(image.Rectangle{Max: size})
	draw.NearestNeighbor.Transform(turned, turn, img, img.Rect, draw.Src, nil)
	return turned
}

// Fit prepares a picture as EDM2 and SiT do ImageNet's: it halves it with a box filter
// while it is twice too large, resizes it bicubically to cover the size, and crops the
// centre. It returns RGB bytes [H,W,3].
func Fit(img *image.RGBA, size image.Point) []byte {
	for img.Rect.Dx() >= 2*size.X && img.Rect.Dy() >= 2*size.Y {
		img = halved(img)
	}
	if w, h := float64(img.Rect.Dx()), float64(img.Rect.Dy()); img.Rect.Size() != size {
		scale := max(float64(size.X)/w, float64(size.Y)/h)
		// A sliver is cut down first, since all of it would be enlarged.
		source := centred(img.Rect, image.Pt(int(min(w, 16*float64(size.X)/scale)), int(min(h, 16*float64(size.Y)/scale))))
		cover := image.Pt(int(math.RoundToEven(float64(source.Dx())*scale)), int(math.RoundToEven(float64(source.Dy())*scale)))
		cropped := image.NewRGBA(centred(image.Rectangle{Max: cover}, size))
		draw.CatmullRom.Scale(cropped, image.Rectangle{Max: cover}, img, source, draw.Src, nil)
		img = cropped
	}
	rgb := make([]byte, 0, 3*size.X*size.Y)
	for y := range size.Y {
		for x := range size.X {
			rgb = append(rgb, img.Pix[y*img.Stride+4*x:][:3]...)
		}
	}
	return rgb
}

// A span is the pixels from one up to before another.
type span struct{ from, to int }

// cells divides a side into half as many. On an odd one the middle pixel's centre is on
// a border, and rounding decides where it goes, in the same way as in Pillow.
func cells(side int) (all []span) {
	scale := float64(side) / float64(side/2)
	for i := range side / 2 {
		centre := (float64(i) + 0.5) * scale
		s := span{int(centre - scale/2 + 0.5), min(int(centre+scale/2+0.5), side)}
		if (float64(s.from)-centre+0.5)*(1/scale) <= -0.5 {
			s.from++
		}
		if (float64(s.to-1)-centre+0.5)*(1/scale) > 0.5 {
			s.to--
		}
		all = append(all, s)
	}
	return all
}

// halved averages cells of about 2×2.
func halved(img *image.RGBA) *image.RGBA {
	rows, columns := cells(img.Rect.Dy()), cells(img.Rect.Dx())
	half := image.NewRGBA(image.Rect(0, 0, len(columns), len(rows)))
	for y, down := range rows {
		for x, across := range columns {
			var r, g, b int
			for row := down.from; row < down.to; row++ {
				for p := img.Pix[row*img.Stride:][4*across.from : 4*across.to]; len(p) >= 4; p = p[4:] {
					r, g, b = r+int(p[0]), g+int(p[1]), b+int(p[2])
				}
			}
			n := (down.to - down.from) * (across.to - across.from)
			half.SetRGBA(x, y, color.RGBA{byte((r + n/2) / n), byte((g + n/2) / n), byte((b + n/2) / n), 0xff})
		}
	}
	return half
}

func centred(in image.Rectangle, size image.Point) image.Rectangle {
	return image.Rectangle{Max: size}.Add(in.Min.Add(in.Size().Sub(size).Div(2)))
}

// RGBA converts an opaque image, unless it is of that type already.
func RGBA(img image.Image) *image.RGBA {
	if rgba, ok := img.(*image.RGBA); ok {
		return rgba
	}
	rgba := image.NewRGBA(img.Bounds())
	draw.Draw(rgba, rgba.Rect, img, img.Bounds().Min, draw.Src)
	return rgba
}

// Grey returns the luma of RGB bytes.
func Grey(rgb []byte) []byte {
	grey := make([]byte, len(rgb)/3)
	for i := range grey {
		grey[i] = byte((299*int(rgb[3*i]) + 587*int(rgb[3*i+1]) + 114*int(rgb[3*i+2]) + 500) / 1000)
	}
	return grey
}
