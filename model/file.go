package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// Format is the version of the model files that are written.
const Format = 1

const (
	// headerKey is the entry of the safetensors metadata that holds a header.
	headerKey = "remeanflow"
	// ExtraPrefix starts the names of tensors that are not the network's. A
	// checkpoint keeps its optimiser's state in them, and so is a model file too.
	ExtraPrefix = "training/"
)

// ErrForeign means that a file is not in this project's format.
var ErrForeign = errors.New("it is not a remeanflow model")

type header struct {
	Format       int             `json:"format"`
	Family       string          `json:"family"`
	Architecture json.RawMessage `json:"architecture"`
	Description
}

// Contents returns the tensors and the metadata of the model's file.
func (m *Model) Contents() (map[string]tensorfile.Tensor, map[string]string, error) {
	architecture, err := json.Marshal(m.Network)
	if err != nil {
		return nil, nil, err
	}
	h, err := json.Marshal(header{Format, m.Network.Family(), architecture, m.Description})
	tensors := map[string]tensorfile.Tensor{}
	for _, p := range m.list {
		tensors[p.Name] = tensorfile.Floats(p.Shape, func() ([]float32, error) { return m.fetch(p) })
	}
	return tensors, map[string]string{headerKey: string(h)}, err
}

// Save writes the model as one safetensors file, atomically.
func (m *Model) Save(path string) error {
	tensors, metadata, err := m.Contents()
	if err != nil {
		return err
	}
	return tensorfile.Write(path, tensors, metadata)
}

// On returns the same network with the weights that a set holds when they are
// fetched.
func (m *Model) On(ctx context.Context, set *gpu.Set) *Model {
	on := *m
	on.fetch = func(p Param) ([]float32, error) {
		if p.Fixed {
			return m.fetch(p)
		}
		return set.Array(p.Name).Download(ctx)
	}
	on.close, on.fresh = nil, false
	return &on
}

// Open opens a model file of one of the given families, each an empty pointer
// for its architecture. Most callers want load.Open, which knows them all.
func Open(path string, families ...Network) (*Model, error) {
	file, err := tensorfile.Open(path)
	if errors.Is(err, tensorfile.ErrForeign) {
		return nil, fmt.Errorf("read %s: %w", path, ErrForeign)
	} else if err != nil {
		return nil, err
	}
	m, err := read(file, families)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return m, nil
}

// Describe reads the description in an open model file.
func Describe(file *tensorfile.File) (Description, error) {
	h, err := readHeader(file)
	return h.Description, err
}

func readHeader(file *tensorfile.File) (h header, err error) {
	text, ok := file.Metadata[headerKey]
	if !ok {
		return h, ErrForeign
	}
	err = json.Unmarshal([]byte(text), &h)
	switch {
	case h.Format > Format:
		return h, fmt.Errorf("it has format %d, and this build reads up to %d; upgrade remeanflow", h.Format, Format)
	case err != nil:
		return h, fmt.Errorf("its description is damaged: %w", err)
	}
	return h, nil
}

func read(file *tensorfile.File, families []Network) (*Model, error) {
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(families, func(n Network) bool { return n.Family() == h.Family })
	if i < 0 {
		return nil, fmt.Errorf("its network is of the unknown family %q", h.Family)
	}
	if err := json.Unmarshal(h.Architecture, families[i]); err != nil {
		return nil, fmt.Errorf("its architecture is damaged: %w", err)
	}
	m, err := New(families[i], h.Description, 0)
	if err != nil {
		return nil, err
	}
	t := TensorsOf(file)
	maps.DeleteFunc(t.Shapes, func(name string, _ gpu.Shape) bool { return strings.HasPrefix(name, ExtraPrefix) })
	return m, m.Use(t)
}

// TensorsOf presents an open safetensors file.
func TensorsOf(file *tensorfile.File) Tensors {
	t := Tensors{Shapes: map[string]gpu.Shape{}, Read: file.Floats, Close: file.Close}
	for name, entry := range file.Tensors {
		t.Shapes[name] = entry.Shape
	}
	return t
}
