package gpu

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Shape lists a tensor's sizes, outermost first. Images are channels-last.
type Shape []int

// Len is the number of elements.
func (s Shape) Len() int {
	n := 1
	for _, size := range s {
		n *= size
	}
	return n
}

func (s Shape) String() string { return strings.ReplaceAll(fmt.Sprint([]int(s)), " ", ",") }

// check refuses what a kernel's 32-bit indexes could not reach.
func (s Shape) check() error {
	n := 1
	for _, size := range s {
		if size < 1 {
			return fmt.Errorf("shape %v has a size below 1", s)
		}
		if size > math.MaxInt32/n {
			return fmt.Errorf("%w: shape %v has over 2³¹ elements", ErrTooLarge, s)
		}
		n *= size
	}
	return nil
}

// cols is the size of the last axis. Kernels see a tensor as rows × cols.
func (s Shape) cols() int {
	if len(s) == 0 {
		return 1
	}
	return s[len(s)-1]
}

func (s Shape) rows() int { return s.Len() / s.cols() }

// with returns a copy that has another size on one axis.
func (s Shape) with(axis, size int) Shape {
	s = slices.Clone(s)
	s[axis] = size
	return s
}

// ranked returns a copy with leading ones, up to a rank.
func (s Shape) ranked(rank int) Shape {
	return append(slices.Repeat(Shape{1}, max(rank-len(s), 0)), s...)
}
