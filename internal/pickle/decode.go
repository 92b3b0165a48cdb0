package pickle

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	gopickle "github.com/nlpodyssey/gopickle/pickle"
)

// A decoder reads the pickles of one container.
type decoder struct {
	budget   *budget
	storages map[string]*storage // by key; nil where there can be none
	nested   bool                // the container is itself bytes in a pickle
}

// A refusal is one of this package's errors on its way through the unpickler.
type refusal struct{ error }

func refuse(item any, err error) (any, error) {
	if err != nil {
		return nil, refusal{err}
	}
	return item, nil
}

// load reads the next pickle of a stream.
func (d *decoder) load(in *stream) (root Value, err error) {
	if err := d.budget.spend(pickleSteps, 0); err != nil {
		return Value{}, err
	}
	p, err := d.scan(in)
	if err != nil {
		return Value{}, err
	}
	u := gopickle.NewUnpickler(bytes.NewReader(p.code))
	u.PersistentLoad = func(id any) (any, error) { return refuse(d.persistent(Value{id})) }
	u.NextBuffer = func() (item any, _ error) {
		item, p.buffers = p.buffers[0], p.buffers[1:]
		return item, nil
	}
	defer func() {
		if recover() != nil { // as the unpickler does on a key without a value
			root, err = Value{}, errors.New("its pickle is damaged: an opcode lacks its arguments")
		}
	}()
	item, err := u.Load()
	if own, ok := errors.AsType[refusal](err); ok {
		return Value{}, own.error
	} else if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ":") // the rest is a dump of Go values
		return Value{}, fmt.Errorf("its pickle is damaged: %s", cause)
	}
	return Value{item}, nil
}

// persistent resolves a persistent id: a storage, a class, or the module and name
// of a global as the scan passes them on. Any other id is inert.
func (d *decoder) persistent(id Value) (any, error) {
	kind, _ := id.at(0).name()
	if name, ok := id.at(1).name(); ok && len(id.elements()) == 2 {
		return &global{d, kind, name}, nil
	}
	switch kind {
	case "storage":
		return d.storage(id)
	case "module": // a legacy file gives a layer's class with its source
		return id.at(1).item, nil
	}
	return &object{}, nil
}
