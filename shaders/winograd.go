package shaders

import (
	"fmt"
	"image"
	"strings"
)

// Winograd transforms the tiles of images. Its Quads have a row for each tile.
type Winograd struct {
	Quads
	A        [][]float64
	ToPoints bool
	Pixels   image.Point // in an image
	Grid     image.Point // its tiles
	Padding  int         // pixels before the first tile
}

func (Winograd) Name() string      { return "winograd" }
func (w Winograd) Iterations() int { return len(w.A) + 1 }

// Inputs is the side of a tile before the transform.
func (w Winograd) Inputs() int { return len(w.A[0]) }

// Combine spells row i of A times a vector, whose elements a format names by number.
func (w Winograd) Combine(i int, format string) string {
	var terms []string
	for j, a := range w.A[i] {
		if a != 0 {
			terms = append(terms, Float(a)+" * "+fmt.Sprintf(format, j))
		}
	}
	return strings.Join(terms, " + ")
}
