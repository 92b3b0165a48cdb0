package load

import (
	"errors"
	"fmt"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/pickle"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// openTensors opens the named tensors of a safetensors, torch or pickle file. If
// that is an EDM2 snapshot, it also returns the snapshot's root.
func openTensors(path string) (t model.Tensors, snapshot pickle.Value, err error) {
	safe, err := tensorfile.Open(path)
	if err == nil {
		return model.TensorsOf(safe), snapshot, nil
	} else if !errors.Is(err, tensorfile.ErrForeign) {
		return t, snapshot, err
	}
	file, err := pickle.Open(path)
	if errors.Is(err, pickle.ErrForeign) {
		return t, snapshot, fmt.Errorf("read %s: it is not a safetensors, PyTorch or pickle file", path)
	} else if err != nil {
		return t, snapshot, err
	}

	// Snapshots and training checkpoints hold the network to sample from as ema.
	root := file.Root
	if ema := root.Get("ema"); ema.Exists() {
		root = ema
	}
	w := walk{found: map[string]*pickle.Tensor{}}
	if file.Root.Get("ema").Get("_modules").Exists() {
		snapshot, err = file.Root, w.module("", root, 0)
	} else {
		w.entries("", root)
	}
	if err != nil {
		file.Close()
		return t, snapshot, disk.Describe("read", path, err)
	}

	t = model.Tensors{Shapes: map[string]gpu.Shape{}, Close: file.Close, Read: func(name string) ([]float32, error) {
		data, err := w.found[name].Floats()
		if err != nil {
			return nil, disk.Describe("read "+name+" from", path, err)
		}
		return data, nil
	}}
	for name, tensor := range w.found {
		t.Shapes[name] = tensor.Shape
	}
	return t, snapshot, nil
}

// A pickle's objects can refer to each other in cycles, so a walk is bounded.
const (
	maxDepth  = 16
	maxVisits = 100_000
)

type walk struct {
	found  map[string]*pickle.Tensor
	visits int
}

// entries collects a dict's tensors. Wrappers for several GPUs and for compiling
// leave prefixes on the names.
func (w *walk) entries(prefix string, dict pickle.Value) {
	for _, key := range dict.Keys() {
		w.visits++
		if tensor, ok := dict.Get(key).Tensor(); ok {
			w.found[prefix+strings.TrimPrefix(strings.TrimPrefix(key, "module."), "_orig_mod.")] = tensor
		}
	}
}

// module collects the tensors of a pickled torch module, by their dotted names.
func (w *walk) module(prefix string, m pickle.Value, depth int) error {
	if w.visits++; depth > maxDepth || w.visits > maxVisits {
		return errors.New("its modules are nested or repeated beyond any real network's")
	}
	w.entries(prefix, m.Get("_parameters"))
	w.entries(prefix, m.Get("_buffers"))
	children := m.Get("_modules")
	for _, name := range children.Keys() {
		if err := w.module(prefix+name+".", children.Get(name), depth+1); err != nil {
			return err
		}
	}
	return nil
}
