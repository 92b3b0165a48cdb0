package pickle

import (
	"errors"
	"fmt"
	"io"
)

const (
	legacyMagic   = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	legacyVersion = 1001
)

func isLegacyMagic(v Value) bool {
	n, ok := v.item.(*long)
	return ok && n.digits == legacyMagic
}

// readLegacy reads what follows the magic number in PyTorch's first container:
// four more pickles, then the elements of each storage after their count.
func (d *decoder) readLegacy(in *stream) (Value, error) {
	d.storages = map[string]*storage{}
	var version, machine, root, keys Value
	for _, v := range []*Value{&version, &machine, &root, &keys} {
		var err error
		if *v, err = d.load(in); err != nil {
			return Value{}, err
		}
	}
	if n, _ := version.Int(); n != legacyVersion {
		return Value{}, fmt.Errorf("its PyTorch format has version %d; want %d", n, legacyVersion)
	}
	for _, item := range keys.Items() {
		key, _ := item.name()
		s := d.storages[key]
		if s == nil {
			return Value{}, fmt.Errorf("storage %.40q is never declared, or has an unsupported type", key)
		}
		count, err := in.number(8)
		if err != nil {
			return Value{}, err
		}
		if count != uint64(s.count) {
			return Value{}, fmt.Errorf("storage %.40q has %d elements, and is declared with %d", key, count, s.count)
		}
		if s.data, err = in.skip(s.size()); err != nil {
			return Value{}, err
		}
	}
	for _, s := range d.storages {
		if s.data == nil {
			return Value{}, errors.New("the file is damaged: its list of storages is incomplete")
		}
	}
	return root, nil
}

// readEmbedded reads a storage in a bare pickle, which is a whole legacy file.
func (d *decoder) readEmbedded(data *io.SectionReader) (any, error) {
	inner, in := &decoder{budget: d.budget, nested: true}, newStream(data)
	magic, err := inner.load(in)
	if err != nil {
		return nil, err
	}
	if !isLegacyMagic(magic) {
		return nil, errors.New("its pickle is damaged: a storage is not in PyTorch's format")
	}
	root, err := inner.readLegacy(in)
	return root.item, err
}
