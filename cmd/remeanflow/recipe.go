package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/train/recipe"
)

// recipeFlags are the flags that add up to a recipe. Most are short for a --set.
type recipeFlags struct {
	flags *pflag.FlagSet
	name  string
	sets  []string
	keys  map[string]string // of the recipe, by flag
}

// newRecipeFlags starts from a named recipe, or from the defaults if name is empty.
func newRecipeFlags(flags *pflag.FlagSet, name string) *recipeFlags {
	return &recipeFlags{flags: flags, name: name, keys: map[string]string{}}
}

// alias declares a flag that sets one key.
func (f *recipeFlags) alias(flag, key, usage string) {
	f.keys[flag] = key
	f.flags.String(flag, "", usage)
}

// pictures declares the flags that say what pretraining makes of pictures.
func (f *recipeFlags) pictures() {
	f.alias("size", "size", "crop pictures to `PIXELS` square (default their own size if they share one up to 128, otherwise 32)")
	f.keys["flip"] = "flip"
	f.flags.Bool("flip", false, "mirror half of the pictures")
	f.alias("vae", "vae", encoderUsage)
}

// common declares the flags that every training command ends with.
func (f *recipeFlags) common() {
	if f.name == "" {
		f.flags.StringVar(&f.name, "recipe", "", "settings: a TOML `FILE`, or one of "+strings.Join(recipe.Names(), ", "))
		f.alias("heads", "heads", headsUsage)
	}
	f.alias("precision", "precision", precisionUsage+" (default auto)")
	f.alias("tensor-cores", "tensor_cores", tensorCoresUsage+" (default auto)")
	f.alias("seed", "seed", "seed `N` of all random numbers (default 0)")
	f.flags.StringArrayVar(&f.sets, "set", nil, "override a recipe setting, as `KEY=VALUE`; may be repeated")
}

func (f *recipeFlags) load() (r recipe.Recipe, err error) {
	r = recipe.Default()
	if f.name != "" {
		if r, err = recipe.Load(f.name); err != nil {
			return r, err
		}
	}
	f.flags.Visit(func(flag *pflag.Flag) {
		if key, ok := f.keys[flag.Name]; ok && err == nil {
			if err = r.Set(key + "=" + flag.Value.String()); err != nil {
				err = fmt.Errorf("--%s: %w", flag.Name, err)
			}
		}
	})
	for _, assignment := range f.sets {
		if err == nil {
			err = r.Set(assignment)
		}
	}
	if err != nil {
		return r, err
	}
	return r, r.Check()
}

// runner checks the flags, of which some are required, and opens the device.
func (f *recipeFlags) runner(app *app, needs ...string) (recipe.Runner, error) {
	if err := required(f.flags, needs...); err != nil {
		return recipe.Runner{}, err
	}
	r, err := f.load()
	if err != nil {
		return recipe.Runner{}, err
	}
	return app.runner(r)
}

// teacherRunner is like runner, for a stage that needs a teacher from a flag or from
// the recipe.
func (f *recipeFlags) teacherRunner(app *app, needs ...string) (recipe.Runner, error) {
	runner, err := f.runner(app, needs...)
	if err == nil && runner.Recipe.Teacher == "" {
		err = required(f.flags, "teacher")
	}
	return runner, err
}
