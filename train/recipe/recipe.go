// Package recipe holds the settings of a whole job, as TOML, and runs its stages.
package recipe

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/published"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/train"
	"github.com/remeanflow/remeanflow/train/data"
)

// A Recipe is the settings of every stage.
type Recipe struct {
	Seed uint64 `toml:"seed"`
	// Arithmetic is that of the networks, in training and for pairs.
	gpu.Arithmetic
	// Data is the images, for pretraining, real pairs and the baselines; see data.Open.
	Data string `toml:"data"`
	// Size is the side of a fresh network's pictures, and Flip mirrors half of them; see data.Options.
	Size int  `toml:"size"`
	Flip bool `toml:"flip"`
	// Teacher is a model to use instead of pretraining one.
	Teacher string `toml:"teacher"`
	// Heads is the number of heads in a SiT checkpoint; see load.Options.
	Heads int `toml:"heads"`
	// VAE stands between pictures and a teacher that works on latents.
	VAE string `toml:"vae"`
	// SaveEvery is the seconds between checkpoints; 0 chooses by their cost.
	SaveEvery float64 `toml:"save_every"`
	// SaveSteps, if not 0, saves every so many steps as well.
	SaveSteps int `toml:"save_steps"`

	Network  Network        `toml:"network"`
	Pretrain train.Settings `toml:"pretrain"`
	Couple   Couple         `toml:"couple"`
	Distill  Distill        `toml:"distill"`
	Guided   Guided         `toml:"guided"`
	Eval     Eval           `toml:"eval"`
	// Branches are more guided stages from the same first one. What one leaves at
	// zero is taken from Guided.
	Branches map[string]Guided `toml:"branches,omitempty"`
}

// Default is what a recipe has wherever it is silent.
func Default() Recipe {
	return Recipe{
		Precision: gpu.Auto, TensorCores: gpu.TensorCoresAuto,
		SaveSteps: 10_000,
		Network:   Network{Arch: "mlp"},
		Pretrain:  train.Defaults(train.FlowMatching),
		Couple:    Couple{Count: 100_000, Balance: UniformLabels, Method: sample.Method{Guidance: 1}},
		Distill:   Distill{Method: ReMeanFlow, Settings: train.Defaults(train.MeanFlow)},
		Guided:    Guided{Unguided: 0.25},
		Eval:      Eval{Times: 5},
	}
}

//go:embed *.toml
var shipped embed.FS

// Names lists the recipes inside the program.
func Names() (names []string) {
	entries, _ := shipped.ReadDir(".") // embedded, so it cannot fail
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".toml"))
	}
	return names
}

const maxFileBytes = 1 << 20

// Load reads a recipe by its name or from a file. Paths in a file are relative to
// the file.
func Load(name string) (Recipe, error) {
	r := Default()
	if text, err := shipped.ReadFile(name + ".toml"); err == nil {
		err = r.decode(text)
		return r, err
	}
	f, err := os.Open(name)
	if errors.Is(err, os.ErrNotExist) {
		return r, settings.Errorf("there is no recipe %s: it is not a file, nor one of %s", name, strings.Join(Names(), ", "))
	} else if err != nil {
		return r, disk.Describe("read", name, err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err == nil && len(text) > maxFileBytes {
		err = errors.New("it is over 1 MiB, so it is not a recipe")
	}
	if err == nil {
		err = r.decode(text)
	}
	if err != nil {
		return r, disk.Describe("read", name, err)
	}
	r.mapPaths(func(path string) string { return filepath.Join(filepath.Dir(name), path) })
	return r, nil
}

// mapPaths replaces each relative path, but not a published name.
func (r *Recipe) mapPaths(resolve func(string) string) {
	files := &r.Couple.Import
	for _, path := range []*string{
		&r.Data, &r.Teacher, &r.VAE, &r.Network.From, &r.Couple.Guide, &files.Images, &files.Noise, &files.Labels, &r.Distill.From,
		&r.Eval.Reference, &r.Eval.Inception,
	} {
		if *path != "" && *path != data.Builtin && !filepath.IsAbs(*path) && (!published.Named(*path) || disk.Exists(resolve(*path))) {
			*path = resolve(*path)
		}
	}
}

// decode lays TOML over the recipe.
func (r *Recipe) decode(text []byte) error {
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(r)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return settings.Errorf("line %d: unknown key %s", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return settings.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	return err
}

// Set applies an assignment such as distill.rate=1e-4. Text needs no quotes.
func (r *Recipe) Set(assignment string) error {
	key, value, ok := strings.Cut(assignment, "=")
	if !ok || strings.ContainsAny(assignment, "\r\n") {
		return settings.Errorf("cannot set %q: want key=value", assignment)
	}
	err := r.decode([]byte(assignment))
	if err == nil {
		return nil
	}
	quoted, _ := toml.Marshal(map[string]string{"v": value}) // a string always encodes
	asText := r.decode(append([]byte(key), quoted[1:]...))
	if asText == nil {
		return nil
	}
	if strings.Contains(asText.Error(), "unknown key") {
		return settings.Errorf("cannot set %s: there is no such key", key)
	}
	return settings.Errorf("cannot set %s to %q: it takes another kind of value", key, value)
}

// Check reports the first setting that cannot work.
func (r Recipe) Check() error {
	if r.Seed > math.MaxInt64 { // TOML's limit
		return settings.Errorf("seed is %d; it must be below 2⁶³", r.Seed)
	}
	_, _, err := r.Network.build(model.Geometry{Height: 64, Width: 64})
	return cmp.Or(
		r.Validate(),
		settings.InRange("save_every", r.SaveEvery, 0, 1e9),
		settings.InRange("save_steps", r.SaveSteps, 0, 1e9),
		settings.InRange("heads", r.Heads, 0, 8192),
		in("network", err),
		in("pretrain", r.Pretrain.Check()),
		in("couple", r.Couple.check()),
		in("distill", r.Distill.check()),
		in("eval", r.Eval.check()),
		settings.InRange("size", r.Size, 0, 4096),
		r.checkGuided())
}

// in puts a section's name before that of a setting.
func in(section string, err error) error {
	if err != nil {
		return fmt.Errorf("%s.%w", section, err)
	}
	return nil
}

// TOML is the whole recipe, with absolute paths.
func (r Recipe) TOML() ([]byte, error) {
	wd, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	r.mapPaths(func(path string) string { return filepath.Join(wd, path) })
	return toml.Marshal(r)
}
