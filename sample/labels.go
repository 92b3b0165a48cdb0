package sample

import (
	"fmt"

	"github.com/remeanflow/remeanflow/model"
)

// Cycle labels count images from the first on with each class in turn.
func Cycle(m *model.Model, first, count int) []int {
	labels := make([]int, count)
	for i := range labels {
		labels[i] = (first + i) % max(len(m.Classes), 1)
	}
	return labels
}

// Labels checks numbers from a file, of which these start at the given place.
func Labels(values []float32, first, classes int) ([]int, error) {
	labels := make([]int, len(values))
	for i, v := range values {
		if labels[i] = int(v); float32(labels[i]) != v || v < 0 || labels[i] > classes {
			return nil, fmt.Errorf("label %d is %v; want a whole number from 0 to %d, which is the null class", first+i, v, classes)
		}
	}
	return labels, nil
}
