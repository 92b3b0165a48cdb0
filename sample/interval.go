package sample

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// An Interval is a range of t, written "LOW,HIGH". The zero value is all of it.
type Interval struct{ Low, High float64 }

func (v Interval) all() bool { return v == Interval{} }

func (v Interval) holds(t float64) bool { return v.all() || v.Low <= t && t <= v.High }

func (v Interval) check() error {
	if v.all() || 0 <= v.Low && v.Low < v.High && v.High <= 1 {
		return nil
	}
	return settings.Errorf("guidance_interval is %g,%g; it must be LOW,HIGH with 0 ≤ LOW < HIGH ≤ 1", v.Low, v.High)
}

// cut divides a falling grid at the interval's ends. Each takes the place of the
// nearest inner point, if there is one to spare.
func (v Interval) cut(path model.Path, grid []model.Point) (pieces [][]model.Point) {
	for _, t := range []float64{v.High, v.Low} {
		if t <= 0 || t >= grid[0].T {
			continue
		}
		after := slices.IndexFunc(grid, func(p model.Point) bool { return p.T <= t })
		head, tail := slices.Clone(grid[:after]), grid[after:]
		if len(tail) > 1 && math.Abs(tail[0].T-t) < math.Abs(head[len(head)-1].T-t) {
			tail = tail[1:]
		} else if len(head) > 1 {
			head = head[:len(head)-1]
		}
		pieces, grid = append(pieces, append(head, path.At(t))), append([]model.Point{path.At(t)}, tail...)
	}
	return append(pieces, grid)
}

// MarshalText implements [encoding.TextMarshaler].
func (v Interval) MarshalText() ([]byte, error) {
	if v.all() {
		return nil, nil
	}
	return fmt.Appendf(nil, "%g,%g", v.Low, v.High), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *Interval) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*v = Interval{}
		return nil
	}
	before, after, _ := strings.Cut(string(text), ",")
	low, lowErr := strconv.ParseFloat(strings.TrimSpace(before), 64)
	high, highErr := strconv.ParseFloat(strings.TrimSpace(after), 64)
	if lowErr != nil || highErr != nil || high == 0 {
		return settings.Errorf("guidance_interval is %q; it must be \"LOW,HIGH\", such as \"0.2,0.8\"", text)
	}
	*v = Interval{low, high}
	return v.check()
}
