package recipe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	// The first stage trains as the student, and takes this name when a guided
	// stage follows. So guidance can be added to any finished folder.
	unguidedName = "unguided"
)

func begun(dir, name string) bool {
	job := train.Job{Dir: dir, Name: name}
	return disk.Exists(job.CheckpointPath()) || disk.Exists(job.ModelPath())
}

// bestPath is the model with a stage's best score so far.
func bestPath(dir, name string) string { return filepath.Join(dir, name+".best.safetensors") }

func firstStageName(dir string) string {
	if disk.Exists(filepath.Join(dir, load.UnguidedFile)) {
		return unguidedName
	}
	return studentName
}

// makeWayForGuided renames a finished first stage. The model
// moves last, so after a crash the stage is still found finished.
func makeWayForGuided(dir string) error {
	from, to := train.Job{Dir: dir, Name: studentName}, train.Job{Dir: dir, Name: unguidedName}
	unlock, err := disk.Lock(dir, ".safetensors")
	if err != nil {
		return err
	}
	defer unlock()
	if firstStageName(dir) == unguidedName {
		return nil
	}
	for before, after := range map[string]string{from.CheckpointPath(): to.CheckpointPath(), bestPath(dir, from.Name): bestPath(dir, to.Name)} {
		if err := os.Rename(before, after); err != nil && !errors.Is(err, os.ErrNotExist) {
			return disk.Describe("write", after, err)
		}
	}
	if err := os.Rename(from.ModelPath(), to.ModelPath()); err != nil {
		return disk.Describe("write", to.ModelPath(), err)
	}
	return nil
}

// studentJobs names the training jobs of students that have begun in a folder.
func studentJobs(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read holds none
	for _, e := range entries {
		name, _, _ := strings.Cut(e.Name(), ".")
		branch, isBranch := strings.CutPrefix(name, studentName+"-")
		if (name == studentName || isBranch && branchName.MatchString(branch)) && begun(dir, name) {
			names = append(names, name)
		}
	}
	if slices.Sort(names); begun(dir, unguidedName) {
		names = slices.Insert(names, 0, unguidedName)
	}
	return slices.Compact(names)
}

// record writes the recipe as one training job starts. Where the folder's other
// job has begun, the settings that it was done with stay.
func (r Recipe) record(dir, name string) error {
	path := filepath.Join(dir, RecipeFile)
	if before, err := Load(path); err == nil {
		switch {
		case name != teacherName && begun(dir, teacherName):
			r.Data, r.Size, r.Flip = before.Data, before.Size, before.Flip
			r.Teacher, r.Network, r.Pretrain = before.Teacher, before.Network, before.Pretrain
		case name == teacherName && studentJobs(dir) != nil:
			r.Couple, r.Distill, r.Guided, r.Branches = before.Couple, before.Distill, before.Guided, before.Branches
		}
	}
	text, err := r.TOML()
	if err != nil {
		return err
	}
	return disk.WriteBytes(path, text)
}

const advice = "restore it, or use another folder"

// checkExtension refuses to extend a stage that a later one has built on. Each
// stage would accept it, and the next would then find its own work orphaned.
func (r Recipe) checkExtension(ctx context.Context, dir string) error {
	pairs, err := coupling.ReadManifest(filepath.Join(dir, PairsDir))
	if err != nil {
		return nil // no pairs yet, or damage that their stage will report
	}
	if teacher, err := (load.Options{}).Teacher(ctx, dir); err == nil {
		defer teacher.Close()
		if r.Teacher == "" && teacher.Origin.Steps != r.Pretrain.Steps {
			return fmt.Errorf("pretrain.steps was %d and is now %d, but %s holds that teacher's pairs; %s",
				teacher.Origin.Steps, r.Pretrain.Steps, dir, advice)
		}
	}
	for _, c := range []struct {
		key         string
		before, now int
	}{
		{"count", pairs.Series[coupling.Synthetic].Count, r.Couple.Count},
		{"real", pairs.Series[coupling.Real].Count, r.Couple.Real},
	} {
		if c.before != c.now && studentJobs(dir) != nil {
			return fmt.Errorf("couple.%s was %d and is now %d, but %s is built on those pairs; %s", c.key, c.before, c.now, dir, advice)
		}
	}
	return nil
}

// checkFirstStage is like checkExtension, for the stage that guided ones build on.
func (r Recipe) checkFirstStage(dir string) error {
	if len(studentJobs(dir)) < 2 {
		return nil
	}
	first, err := load.Open(train.Job{Dir: dir, Name: firstStageName(dir)}.ModelPath())
	if err != nil {
		return nil // its stage will report that
	}
	defer first.Close()
	if before := first.Origin.Steps; before != r.Distill.Steps {
		return fmt.Errorf("distill.steps was %d and is now %d, but %s holds guided stages built on those; %s", before, r.Distill.Steps, dir, advice)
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
	paths := []string{latest(teacherName), filepath.Join(dir, PairsDir)}
	for _, name := range studentJobs(dir) {
		paths = append(paths, latest(name))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !disk.Exists(path) })
}

// PairsIn is where a folder's pairs are: in it, or if it is a run folder in its [PairsDir].
func PairsIn(dir string) string {
	inner := filepath.Join(dir, PairsDir)
	if disk.Exists(filepath.Join(inner, coupling.ManifestFile)) || begun(dir, teacherName) && !disk.Exists(filepath.Join(dir, coupling.ManifestFile)) {
		return inner
	}
	return dir
}
