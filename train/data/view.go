package data

import (
	"fmt"

	"github.com/remeanflow/remeanflow/model"
)

// For checks the set against a model, and returns it with the model's labels and
// scale. Close only the original.
func (s *Set) For(d model.Description) (*Set, error) {
	switch classes := len(d.Classes); {
	case s.Encoding.Kind != d.Encoding.Kind || s.geometry != d.Geometry:
		return nil, fmt.Errorf("the data is %s of %v, and the model is for %s of %v", s.Encoding.Kind, s.geometry, d.Encoding.Kind, d.Geometry)
	case classes > 0 && len(s.Classes) > classes:
		return nil, fmt.Errorf("the data has %d classes, and the model has %d", len(s.Classes), classes)
	case classes > 0 && len(s.Classes) == 0 && !d.NullClass:
		return nil, fmt.Errorf("the data has no labels, and the model needs one of %d classes for each image", classes)
	}
	view := *s
	view.Classes, view.labels, view.close = d.Classes, make([]int32, len(s.labels)), nil
	view.Encoding.Scale, view.Encoding.Bias = d.Encoding.Scale, d.Encoding.Bias
	classes, err := d.Match(s.Classes)
	for i, label := range s.labels {
		if view.labels[i] = int32(len(d.Classes)); classes != nil {
			view.labels[i] = int32(classes[label])
		}
	}
	return &view, err
}
