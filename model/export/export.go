// Package export writes a model for PyTorch.
package export

import (
	_ "embed"
	"fmt"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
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
// It replaces an earlier export, but no other program's file: the name is a common one.
func Write(m *model.Model, dir string) error {
	path := filepath.Join(dir, WeightsFile)
	if disk.Exists(path) {
		before, err := tensorfile.Open(path)
		if err == nil {
			_, err = model.Describe(before)
			before.Close()
		}
		if err != nil {
			return fmt.Errorf("%s exists, and is not one of this program's models; give another folder", path)
		}
	}
	if err := m.Save(path); err != nil {
		return err
	}
	return disk.WriteBytes(filepath.Join(dir, ModuleFile), module)
}
