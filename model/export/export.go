// Package export writes a model for PyTorch.
package export

import (
	_ "embed"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/model"
)

// The files of an export.
const (
	WeightsFile = "model.safetensors"
	ModuleFile  = "remeanflow.py"
)

//go:embed remeanflow.py
var module []byte

// Write puts a model's weights in a folder, with the module that loads and samples them.
func Write(m *model.Model, dir string) error {
	if err := m.Save(filepath.Join(dir, WeightsFile)); err != nil {
		return err
	}
	return disk.WriteBytes(filepath.Join(dir, ModuleFile), module)
}
