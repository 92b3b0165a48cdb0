package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train/data"
	"github.com/remeanflow/remeanflow/train/recipe"
)

func infoCommand() command {
	return command{
		name: "info", usage: "FILE", arguments: 1, example: "runs/demo/student.safetensors",
		alone:   true,
		summary: "Describe a model, checkpoint, VAE, run folder, store of pairs, data set, array or recipe",
		declare: func(flags *pflag.FlagSet) action {
			loader := loader(flags)
			return func(ctx context.Context, app *app) error { return describer{app, loader(app)}.path(ctx, flags.Arg(0)) }
		},
	}
}

type describer struct {
	*app
	loader load.Options
}

func (d describer) field(name, format string, args ...any) {
	d.printf("%-13s %s\n", name, printable(fmt.Sprintf(format, args...)))
}

func (d describer) path(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	switch name := strings.ToLower(filepath.Base(path)); {
	case err != nil:
		return disk.Describe("read", path, err)
	case info.IsDir():
		return d.folder(ctx, path)
	case name == coupling.ManifestFile:
		return d.pairs(ctx, filepath.Dir(path))
	case strings.HasSuffix(name, ".toml"):
		return d.recipe(path)
	case strings.HasSuffix(name, ".npy"):
		return d.array(path)
	case strings.Contains(name, "ubyte") || slices.Contains([]string{".zip", ".tar", ".tgz", ".gz", ".npz"}, filepath.Ext(name)):
		return d.images(ctx, path)
	}
	if err = d.model(ctx, path); errors.Is(err, load.ErrForeign) && strings.HasSuffix(path, ".safetensors") {
		return d.tensors(path)
	}
	return err
}

func (d describer) folder(ctx context.Context, dir string) error {
	if disk.Exists(filepath.Join(dir, coupling.ManifestFile)) {
		return d.pairs(ctx, dir)
	}
	if disk.Exists(filepath.Join(dir, "config.json")) {
		return d.vae(dir)
	}
	if !disk.Exists(filepath.Join(dir, recipe.RecipeFile)) {
		return d.images(ctx, dir)
	}
	d.field("run folder", "%s", dir)
	for _, path := range recipe.Contents(dir) {
		d.printf("\n")
		if err := d.path(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

func (d describer) model(ctx context.Context, path string) error {
	m, err := d.loader.Open(ctx, path)
	if err != nil {
		return err
	}
	defer m.Close()
	architecture, architectureErr := json.Marshal(m.Network)
	digest, digestErr := m.Digest(ctx)
	if err := errors.Join(architectureErr, digestErr); err != nil {
		return err
	}
	d.field(map[bool]string{false: "teacher", true: "student"}[m.Student], "%s", path)
	d.field("network", "%s %s", m.Network.Family(), architecture)
	d.field("weights", "%d, digest %s", m.Size(), digest)
	d.field("cost", "%.3g GFLOP an evaluation", m.FLOPs()/1e9)
	d.field("images", "%v, %s", m.Geometry, m.Encoding.Kind)
	d.field("classes", "%d %s", len(m.Classes), m.ListClasses())
	if m.MaxGuidance > 0 {
		d.field("guidance", "from 1 to %g", m.MaxGuidance)
	}
	if o := m.Origin; o.Steps > 0 {
		d.field("trained", "%d steps on data %s, from weights %s, in %s", o.Steps, o.Data, o.Start, o.Label())
		d.field("settings", "%s", o.Settings)
	}
	return nil
}

func (d describer) vae(dir string) error {
	v, err := load.VAE(dir)
	if err != nil {
		return err
	}
	defer v.Close()
	d.field("VAE", "%s", dir)
	d.field("network", "widths %v; a latent of %d channels for every %d×%[3]d pixels", v.Widths, v.Latents, v.Factor())
	d.field("weights", "%d", v.Size())
	return nil
}

func (d describer) pairs(ctx context.Context, dir string) error {
	m, err := coupling.ReadManifest(dir)
	if err != nil {
		return err
	}
	state := "complete, and every checksum is right"
	if store, err := coupling.Open(ctx, dir); err != nil {
		state = err.Error()
	} else {
		store.Close()
	}
	d.field("pairs", "%s", dir)
	d.field("count", "%v of %v, %d classes, seed %d", m, m.Geometry, m.Classes, m.Seed)
	d.field("teacher", "%s", m.Teacher)
	for _, kind := range coupling.Kinds() {
		if s := m.Series[kind]; s.Count > 0 && s.Solver != "" {
			d.field(string(kind), "%v; guidance %g; %s", s.Choice, s.Asked.Guidance, s.Label())
		}
	}
	d.field("state", "%s", state)
	return nil
}

func (d describer) images(ctx context.Context, path string) error {
	set, err := data.Options{Note: d.note, Progress: d.follow("decode")}.Open(ctx, path)
	if err != nil {
		return err
	}
	defer set.Close()
	d.field("data set", "%s", path)
	d.field("images", "%d of %v, %s, digest %s", set.Len(), set.Geometry(), set.Encoding.Kind, set.Digest())
	d.field("classes", "%d %s", len(set.Classes), model.Description{Classes: set.Classes}.ListClasses())
	return nil
}

func (d describer) recipe(path string) error {
	r, err := recipe.Load(path)
	if err != nil {
		return err
	}
	if err := r.Check(); err != nil {
		return err
	}
	text, err := r.TOML()
	d.printf("%s", text)
	return err
}

func (d describer) array(path string) error {
	a, err := npy.OpenFile(path)
	if err != nil {
		return err
	}
	defer a.Close()
	d.field("array", "%s %v", a.Type, a.Shape)
	return nil
}

func (d describer) tensors(path string) error {
	f, err := tensorfile.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	d.field("safetensors", "%s, which is not a model", path)
	for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
		d.field("tensor", "%s %s %v", name, f.Tensors[name].DType, f.Tensors[name].Shape)
	}
	return nil
}
