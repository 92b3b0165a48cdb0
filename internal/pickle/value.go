package pickle

import (
	"slices"

	"github.com/nlpodyssey/gopickle/types"
)

// A Value is something in a file. The zero Value is absent, and every method is
// safe on it, so lookups can be chained. Values may be shared or cyclic: code
// that walks them must bound its own work.
type Value struct{ item any }

// Exists reports whether the value is neither absent nor None.
func (v Value) Exists() bool { return v.item != nil }

// Get is an entry of a dict, an attribute of an object, or an entry of the state
// of an EDM2 persistent object.
func (v Value) Get(key string) Value { return v.mapping().entries[key] }

// Keys are the strings that [Value.Get] knows, in the order of insertion.
func (v Value) Keys() []string { return slices.Clone(v.mapping().keys) }

func (v Value) mapping() object {
	o, ok := v.item.(*object)
	if ok && !o.isDict {
		o, ok = o.state.item.(*object)
	}
	if !ok {
		return object{}
	}
	return *o
}

// Class is the class_name of an EDM2 persistent object, or the last part of the
// name of the global that the value is or was made by. It is empty for built-in
// values and torch tensors.
func (v Value) Class() string {
	switch item := v.item.(type) {
	case *global:
		return item.class()
	case *object:
		return item.class
	case *numpyArray:
		return item.class
	case *numpyType:
		return item.class
	}
	return ""
}

// Items are the elements of a list or a tuple.
func (v Value) Items() []Value {
	var items []Value
	for _, item := range v.elements() {
		items = append(items, Value{item})
	}
	return items
}

func (v Value) elements() []any {
	switch item := v.item.(type) {
	case *types.List:
		return *item
	case *types.Tuple:
		return *item
	}
	return nil
}

func (v Value) at(i int) Value {
	if items := v.elements(); i < len(items) {
		return Value{items[i]}
	}
	return Value{}
}

// Int is the value as an integer, if it is one that fits.
func (v Value) Int() (int, bool) {
	n, ok := v.item.(int)
	return n, ok
}

// Float is the value as a number, if it is a float or an integer.
func (v Value) Float() (float64, bool) {
	if n, ok := v.Int(); ok {
		return float64(n), true
	}
	x, ok := v.item.(float64)
	return x, ok
}

// Bool is the value if it is True or False.
func (v Value) Bool() (value, ok bool) {
	value, ok = v.item.(bool)
	return value, ok
}

// Text is the value if it is a string.
func (v Value) Text() (string, bool) {
	if text, ok := v.item.(*string); ok {
		return *text, true
	}
	return "", false
}

// name is Text for strings that are short enough to hash or copy at every step.
func (v Value) name() (string, bool) {
	if text, ok := v.Text(); ok && len(text) <= maxName {
		return text, true
	}
	return "", false
}

// Tensor is the value if it is a torch tensor, a parameter or a NumPy array of
// little-endian numbers.
func (v Value) Tensor() (*Tensor, bool) {
	t, _ := v.item.(*view)
	if a, ok := v.item.(*numpyArray); ok {
		t = a.view
	}
	if t == nil {
		return nil, false
	}
	return &Tensor{Shape: slices.Clone(t.shape), view: t}, true
}
