package pickle

import (
	"bytes"
	"io"
	"strings"

	"github.com/nlpodyssey/gopickle/types"
)

// A global is the name of a Python class or function.
type global struct {
	decoder      *decoder
	module, name string
}

func (g *global) class() string { return g.name[strings.LastIndexByte(g.name, '.')+1:] }

// PyNew stands in for creating an instance.
func (g *global) PyNew(...any) (any, error) { return &object{class: g.class()}, nil }

// Call stands in for calling the global.
func (g *global) Call(args ...any) (any, error) {
	return refuse(g.call(Value{types.NewTupleFromSlice(args)}))
}

func (g *global) call(args Value) (any, error) {
	switch g.module + "." + g.name {
	case "collections.OrderedDict":
		return g.decoder.orderedDict(args.at(0))
	case "torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2":
		if s, ok := args.at(0).item.(*storage); ok {
			return rebuildTensor(s, args.at(1), args.at(2), args.at(3))
		}
	case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state":
		return args.at(0).item, nil
	case "torch.storage._load_from_bytes":
		// Storages do not nest, and so neither does this call.
		if data, ok := args.at(0).item.(*io.SectionReader); ok && !g.decoder.nested {
			return g.decoder.readEmbedded(data)
		}
	case "torch_utils.persistence._reconstruct_persistent_obj":
		class, _ := args.at(0).Get("class_name").name()
		return &object{class: class, state: args.at(0).Get("state")}, nil
	case "numpy.dtype":
		code, _ := args.at(0).name()
		return &numpyType{class: g.class(), code: code}, nil
	case "numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct":
		return &numpyArray{class: "ndarray"}, nil
	case "numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer": // protocol 5
		if order, _ := args.at(3).name(); order == "C" || order == "F" {
			a := &numpyArray{class: "ndarray"}
			return a, a.fill(args.at(2), args.at(1), order == "F", args.at(0))
		}
	case "_codecs.encode":
		text, ok := args.at(0).Text()
		if encoding, _ := args.at(1).name(); ok && encoding == "latin1" {
			return g.decoder.latin1(text)
		}
	}
	return g.PyNew()
}

// orderedDict is empty, except in very old files, which pass a list of pairs.
func (d *decoder) orderedDict(pairs Value) (any, error) {
	if err := d.budget.spend(len(pairs.elements()), 0); err != nil {
		return nil, err
	}
	dict := &object{class: "OrderedDict", isDict: true}
	for _, pair := range pairs.Items() {
		dict.Set(pair.at(0).item, pair.at(1).item)
	}
	return dict, nil
}

// latin1 recovers bytes from the text that protocol 2 stores in their place.
func (d *decoder) latin1(text string) (any, error) {
	if err := d.budget.spend(0, len(text)); err != nil {
		return nil, err
	}
	raw := make([]byte, 0, len(text))
	for _, r := range text {
		raw = append(raw, byte(r))
	}
	return io.NewSectionReader(bytes.NewReader(raw), 0, int64(len(raw))), nil
}
