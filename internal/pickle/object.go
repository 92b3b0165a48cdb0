package pickle

// An object is a dict, or an instance of a class that is not known here. It
// accepts whatever a pickle may do to an instance, and only takes notes.
type object struct {
	class   string
	isDict  bool
	keys    []string
	entries map[string]Value
	state   Value
}

// Set adds an entry, unless its key is not a name and so could never be asked for.
func (o *object) Set(key, value any) {
	o.isDict = true
	name, ok := Value{key}.name()
	if !ok {
		return
	}
	if o.entries == nil {
		o.entries = map[string]Value{}
	}
	if _, seen := o.entries[name]; !seen {
		o.keys = append(o.keys, name)
	}
	o.entries[name] = Value{value}
}

// PySetState keeps the attributes by reference, as a cyclic pickle may fill
// them later.
func (o *object) PySetState(state any) error {
	o.state = Value{state}
	if parts := o.state.elements(); len(parts) == 2 { // a class with slots: (attributes, slots)
		if o.state = (Value{parts[0]}); !o.state.Exists() {
			o.state = Value{parts[1]}
		}
	}
	return nil
}

// Append drops an item of a class derived from list.
func (*object) Append(any) {}

// Add drops an item of a class derived from set.
func (*object) Add(any) {}

// Call stands in for calling an object, such as a method that getattr returned.
func (*object) Call(...any) (any, error) { return &object{}, nil }

// PyNew stands in for creating an instance of a class that a call returned.
func (*object) PyNew(...any) (any, error) { return &object{}, nil }
