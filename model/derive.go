package model

import "slices"

// A Refitter is a network that must change before it can be a student.
type Refitter interface {
	Network
	// Refit returns the changed network, the weights that it replaces, and the
	// relative error of the change.
	Refit(m *Model) (network Network, replaced map[string][]float32, relativeError float64, err error)
}

// Refitted returns the teacher that m's students start as: m itself, unless its
// network is a [Refitter]. The result reads m's weights, so keep m open.
func (m *Model) Refitted() (*Model, error) {
	refitter, ok := m.Network.(Refitter)
	if !ok {
		return m, nil
	}
	network, replaced, relativeError, err := refitter.Refit(m)
	if err != nil {
		return nil, err
	}
	d := m.Description
	d.RefitError = max(d.RefitError, relativeError)
	return m.derive(network, d, 0, replaced)
}

// NewStudent adds an input for r to [Model.Refitted], with weights such that the
// student equals it for every r. The result reads m's weights, so keep m open.
func (m *Model) NewStudent(seed uint64) (*Model, error) {
	teacher, err := m.Refitted()
	if err != nil {
		return nil, err
	}
	d := teacher.Description
	d.Student = true
	return teacher.derive(teacher.Network, d, seed, nil)
}

// NewGuided adds an input for guidance strengths up to a limit to a student, with
// weights such that the strength changes nothing yet. The result reads m's
// weights, so keep m open.
func (m *Model) NewGuided(maxGuidance float64) (*Model, error) {
	d := m.Description
	d.MaxGuidance = maxGuidance
	return m.derive(m.Network, d, 0, nil)
}

// WithClasses returns m for other classes, to fine-tune. If their number differs,
// the label weights start afresh. Closing the result closes m.
func (m *Model) WithClasses(classes []string, seed uint64) (*Model, error) {
	d := m.Description
	d.Classes, d.NullClass = classes, d.NullClass && len(classes) == len(m.Classes)
	derived, err := m.derive(m.Network, d, seed, nil)
	if err == nil {
		derived.close = m.close
	}
	return derived, err
}

// derive makes a model that keeps each of m's weights whose name and shape fit.
func (m *Model) derive(network Network, d Description, seed uint64, replaced map[string][]float32) (*Model, error) {
	derived, err := New(network, d, seed)
	if err != nil {
		return nil, err
	}
	fresh := derived.fetch
	derived.fresh = m.fresh
	derived.fetch = func(p Param) ([]float32, error) {
		if data, ok := replaced[p.Name]; ok {
			return data, nil
		}
		if slices.ContainsFunc(m.list, func(q Param) bool { return q.Name == p.Name && slices.Equal(q.Shape, p.Shape) }) {
			return m.fetch(p)
		}
		return fresh(p)
	}
	return derived, nil
}
