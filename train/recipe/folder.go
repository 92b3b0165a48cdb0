package recipe

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train"
)

// What a run folder holds besides its models, checkpoints and metrics.
const (
	// RecipeFile is a record for people. Whether work can be resumed is decided
	// by what its checkpoint or manifest says.
	RecipeFile = "recipe.toml"
	PairsDir   = "pairs"
)

// The names of the training jobs.
const (
	teacherName = "teacher"
	studentName = "student"
)

func begun(dir, name string) bool {
	job := train.Job{Dir: dir, Name: name}
	return disk.Exists(job.CheckpointPath()) || disk.Exists(job.ModelPath())
}

// record writes the recipe as one training job starts. Where the folder's other
// job has begun, the settings that it was done with stay.
func (r Recipe) record(dir, name string) error {
	path := filepath.Join(dir, RecipeFile)
	if before, err := Load(path); err == nil {
		switch {
		case name == studentName && begun(dir, teacherName):
			r.Data, r.Network, r.Pretrain = before.Data, before.Network, before.Pretrain
		case name == teacherName && begun(dir, studentName):
			r.Couple, r.Distill = before.Couple, before.Distill
		}
	}
	text, err := r.TOML()
	if err != nil {
		return err
	}
	return disk.WriteBytes(path, text)
}

// checkExtension refuses to extend a stage that a later one has built on. Each
// stage would accept it, and the next would then find its own work orphaned.
func (r Recipe) checkExtension(dir string) error {
	const advice = "restore it, or use another folder"
	pairs, err := coupling.ReadManifest(filepath.Join(dir, PairsDir))
	if err != nil {
		return nil // no pairs yet, or damage that their stage will report
	}
	if teacher, err := (load.Options{}).Teacher(dir); err == nil {
		defer teacher.Close()
		if r.Teacher == "" && teacher.Origin.Steps != r.Pretrain.Steps {
			return fmt.Errorf("pretrain.steps was %d and is now %d, but %s holds that teacher's pairs; %s",
				teacher.Origin.Steps, r.Pretrain.Steps, dir, advice)
		}
	}
	if r.Couple.Count != pairs.Count && begun(dir, studentName) {
		return fmt.Errorf("couple.count was %d and is now %d, but %s is built on those pairs; %s", pairs.Count, r.Couple.Count, dir, advice)
	}
	return nil
}

// Contents lists what the stages have left in a run folder: each model, or its
// checkpoint while it is unfinished, and the pairs.
func Contents(dir string) []string {
	latest := func(name string) string {
		job := train.Job{Dir: dir, Name: name}
		if disk.Exists(job.ModelPath()) {
			return job.ModelPath()
		}
		return job.CheckpointPath()
	}
	paths := []string{latest(teacherName), filepath.Join(dir, PairsDir), latest(studentName)}
	return slices.DeleteFunc(paths, func(path string) bool { return !disk.Exists(path) })
}
