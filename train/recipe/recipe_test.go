package recipe

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func loadText(t *testing.T, dir, text string) (Recipe, error) {
	t.Helper()
	path := filepath.Join(dir, "r.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func TestShippedRecipesAreValidAndRoundTrip(t *testing.T) {
	require.Contains(t, Names(), "demo")
	for _, name := range Names() {
		r, err := Load(name)
		require.NoError(t, err)
		require.NoError(t, r.Check())
		text, err := r.TOML()
		require.NoError(t, err)
		again, err := loadText(t, t.TempDir(), string(text))
		require.NoError(t, err)
		r.mapPaths(func(path string) string {
			absolute, err := filepath.Abs(path)
			require.NoError(t, err)
			return absolute
		})
		assert.Equal(t, r, again)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const text = "data = 'données'\r\n[distill]\r\nrate = 1\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	dir, want := t.TempDir(), Default()
	want.Data, want.Distill.Rate = filepath.Join(dir, "données"), 1
	for _, saved := range []string{text, "\ufeff" + text, wide} {
		got, err := loadText(t, dir, saved)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[distill]\n\nrat = 1":                    "line 3: unknown key distill.rat",
		"[distil]\nrate = 1":                      "unknown key distil",
		"[pretrain]\nseed = 1":                    "unknown key pretrain.seed",
		"[couple]\ncount = 'many'":                "line 2",
		"[pretrain]\nsteps = 0":                   "pretrain.steps is 0",
		"[distill]\nrate = nan":                   "distill.rate is NaN",
		"[distill]\nrho = 2":                      "distill.rho is 2",
		"[branches.'../a']\nsteps = 1":            `a branch is called "../a"`,
		"[branches.a]\nsteps = 1":                 "branches.a.max_guidance is 0",
		"[guided]\nomega = 'half'":                `guided.omega is "half"`,
		"[couple]\nguidance_interval = '0.9,0.1'": "0 ≤ LOW < HIGH ≤ 1",
		"[couple]\nsolver = 'rk4'":                `couple.solver is "rk4"`,
		"[network]\narch = 'resnet'":              `network.arch is "resnet"`,
	} {
		r, err := loadText(t, t.TempDir(), text)
		if err == nil {
			err = r.Check()
		}
		assert.ErrorContains(t, err, want)
	}
}

func TestSet(t *testing.T) {
	r, want := Default(), Default()
	want.Distill.Rate, want.Couple.Solver, want.Data, want.Teacher = 1e-4, "euler", `C:\it's "here" #1`, "2024"
	for _, assignment := range []string{"distill.rate=1e-4", "couple.solver=euler", "data=" + want.Data, "teacher=2024"} {
		require.NoError(t, r.Set(assignment))
	}
	assert.Equal(t, want, r)

	assert.ErrorContains(t, r.Set("distill.speed=2"), "distill.speed: there is no such key")
	assert.ErrorContains(t, r.Set("distill.steps=many"), `cannot set distill.steps to "many"`)
	assert.ErrorContains(t, r.Set("seed"), "want key=value")
}
