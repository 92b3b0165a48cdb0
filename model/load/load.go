// Package load opens any model: this project's files and run folders, EDM2's
// snapshots, SiT's checkpoints, and diffusers' VAE folders. Pickles are read,
// never executed, and the architecture is worked out from the file.
package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/published"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/model/sit"
	"github.com/remeanflow/remeanflow/model/vae"
)

// The finished models of a run folder.
const (
	TeacherFile = "teacher.safetensors"
	StudentFile = "student.safetensors"
	// UnguidedFile is the first stage of a student that has a guided one.
	UnguidedFile = "unguided.safetensors"
)

// ErrForeign means that a file holds tensors, but not those of a known network.
var ErrForeign = errors.New("its tensors are not those of a remeanflow, EDM2 or SiT model")

// Options settle what a file leaves open.
type Options struct {
	// Heads is the number of attention heads in a SiT checkpoint. The default is
	// that of the published size, or else heads 64 wide.
	Heads int
	// Note, if set, is told of anything that was assumed, and of downloads' licences.
	Note func(string)
	// Progress, if set, follows a download in megabytes. A total of 0 is unknown.
	Progress func(done, total int)
}

// Path returns a path as it is. A published name, such as sd-vae-ft-mse, it downloads into
// the cache if need be. The methods that open things take either.
func (o Options) Path(ctx context.Context, name string) (string, error) {
	fetcher := published.Fetcher{Note: o.Note}
	if o.Progress != nil {
		fetcher.Progress = func(done, total int64) { o.Progress(int(done/1e6), int(total/1e6)) }
	}
	return fetcher.Path(ctx, name)
}

// Open is [Options.Open] with the defaults, for a file that is at hand.
func Open(path string) (*model.Model, error) {
	return Options{}.open(path, StudentFile, UnguidedFile, TeacherFile)
}

// Open opens a model file or a checkpoint. Of a run folder it opens the student,
// or the latest stage that is finished. Close the model after use.
func (o Options) Open(ctx context.Context, path string) (*model.Model, error) {
	path, err := o.Path(ctx, path)
	if err != nil {
		return nil, err
	}
	return o.open(path, StudentFile, UnguidedFile, TeacherFile)
}

// Teacher is like [Options.Open], but of a run folder it opens the teacher, and it
// refuses a student.
func (o Options) Teacher(ctx context.Context, path string) (*model.Model, error) {
	path, err := o.Path(ctx, path)
	if err != nil {
		return nil, err
	}
	m, err := o.open(path, TeacherFile)
	if err == nil && m.Student {
		m.Close()
		return nil, fmt.Errorf("%s is a student; give a teacher", path)
	}
	return m, err
}

func (o Options) open(path string, names ...string) (*model.Model, error) {
	if err := settings.InRange("heads", o.Heads, 0, 8192); err != nil {
		return nil, err
	}
	path, err := inFolder(path, names...)
	if err != nil {
		return nil, err
	}
	m, err := model.Open(path, new(mlp.Network), new(edm2.Network), new(sit.Network))
	if !errors.Is(err, model.ErrForeign) {
		return m, err
	}

	t, snapshot, err := openTensors(path)
	if err != nil {
		return nil, err
	}
	var guessed bool
	switch {
	case edm2.Recognise(t):
		m, err = edm2.Import(t, snapshot)
	case sit.Recognise(t):
		m, guessed, err = sit.Import(t, o.Heads)
	default:
		err = ErrForeign
	}
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if guessed && o.Note != nil {
		o.Note(fmt.Sprintf("%s does not store its number of heads: assuming that they are 64 wide; --heads overrides that", path))
	}
	return m, nil
}

// inFolder returns the first of some files that a folder has, or path if it is no folder.
func inFolder(path string, names ...string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, nil //nolint:nilerr // opening it will report that
	}
	for _, name := range names {
		if file := filepath.Join(path, name); disk.Exists(file) {
			return file, nil
		}
	}
	return "", fmt.Errorf("%s is a folder with no %s in it", path, names[len(names)-1])
}

// Inception opens FID's weights. Close them after use.
func (o Options) Inception(ctx context.Context, path string) (*inception.Network, error) {
	path, err := o.Path(ctx, path)
	if err != nil {
		return nil, err
	}
	t, _, err := openTensors(path)
	if err != nil {
		return nil, err
	}
	n, err := inception.Import(t)
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("read %s as FID's Inception: %w", path, err)
	}
	return n, nil
}

// VAE is like the function [VAE], and takes a published name too.
func (o Options) VAE(ctx context.Context, path string) (*vae.VAE, error) {
	path, err := o.Path(ctx, path)
	if err != nil {
		return nil, err
	}
	return VAE(path)
}

// VAE opens a diffusers folder, or the weights file in one. Close it after use.
func VAE(path string) (*vae.VAE, error) {
	path, err := inFolder(path, "diffusion_pytorch_model.bin", "diffusion_pytorch_model.safetensors")
	if err != nil {
		return nil, err
	}
	t, _, err := openTensors(path)
	if err != nil {
		return nil, err
	}
	configPath := filepath.Join(filepath.Dir(path), "config.json")
	config, configErr := os.ReadFile(configPath)
	if configErr != nil {
		t.Close()
		return nil, disk.Describe("read", configPath, configErr)
	}
	v, err := vae.Import(config, t)
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("read the VAE %s: %w", path, err)
	}
	return v, nil
}
