// Package load opens a model of any family.
package load

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/mlp"
)

// The finished models of a run folder.
const (
	TeacherFile = "teacher.safetensors"
	StudentFile = "student.safetensors"
)

// Open opens a model file or a training checkpoint. Of a run folder it opens the
// student, or the teacher if there is no student yet. Close the model after use.
func Open(path string) (*model.Model, error) { return open(path, StudentFile, TeacherFile) }

// Teacher is like [Open], but of a run folder it opens the teacher.
func Teacher(path string) (*model.Model, error) { return open(path, TeacherFile) }

func open(path string, names ...string) (*model.Model, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return model.Open(path, new(mlp.Network))
	}
	for _, name := range names {
		if file := filepath.Join(path, name); disk.Exists(file) {
			return open(file)
		}
	}
	return nil, fmt.Errorf("%s is a folder with no %s in it", path, names[len(names)-1])
}
