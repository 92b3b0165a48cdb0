package ir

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

// Check refuses what a kernel's 32-bit indexes could not reach.
func (s Shape) Check() error {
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

// Cols is the size of the last axis. Kernels see a tensor as rows × cols.
func (s Shape) Cols() int {
	if len(s) == 0 {
		return 1
	}
	return s[len(s)-1]
}

// Rows is the product of the other axes.
func (s Shape) Rows() int { return s.Len() / s.Cols() }

// With returns a copy that has another size on one axis.
func (s Shape) With(axis, size int) Shape {
	s = slices.Clone(s)
	s[axis] = size
	return s
}

// Ranked returns a copy with leading ones, up to a rank.
func (s Shape) Ranked(rank int) Shape {
	return append(slices.Repeat(Shape{1}, max(rank-len(s), 0)), s...)
}
