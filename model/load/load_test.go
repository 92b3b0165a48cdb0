package load_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/mlp"
)

func fresh(t *testing.T, seed uint64) *model.Model {
	t.Helper()
	m, err := model.New(mlp.Network{Width: 8, Depth: 1}, model.Description{
		Geometry: model.Geometry{Height: 2, Width: 3, Channels: 1}, Classes: []string{"7", "Chaussure d'été"},
		Encoding: model.Pixels(), Path: mlp.Path(),
	}, seed)
	require.NoError(t, err)
	return m
}

func digest(t *testing.T, m *model.Model) string {
	t.Helper()
	d, err := m.Digest(t.Context())
	require.NoError(t, err)
	return d
}

func TestRoundTrip(t *testing.T) {
	dir, m := t.TempDir(), fresh(t, 1)
	student, err := m.NewStudent(1)
	require.NoError(t, err)
	require.NoError(t, m.Save(filepath.Join(dir, load.TeacherFile)))
	require.NoError(t, student.Save(filepath.Join(dir, load.StudentFile)))

	teacher := func(path string) (*model.Model, error) { return load.Options{}.Teacher(t.Context(), path) }
	for want, open := range map[*model.Model]func(string) (*model.Model, error){m: teacher, student: load.Open} {
		got, err := open(dir)
		require.NoError(t, err)
		assert.Equal(t, want.Description, got.Description)
		assert.Equal(t, digest(t, want), digest(t, got))
		got.Close()
	}
	assert.NotEqual(t, digest(t, m), digest(t, fresh(t, 2)))
}

func TestClassesByNameOrNumber(t *testing.T) {
	m := fresh(t, 0)
	for name, want := range map[string]int{"7": 0, "1": 1, "chaussure D'ÉTÉ": 1} {
		got, err := m.Class(name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := m.Class("2")
	assert.ErrorContains(t, err, `no class "2"`)
}

func TestDamagedFilesAreNamed(t *testing.T) {
	header := func(from, to string) func(tensors, map[string]string) {
		return func(_ tensors, meta map[string]string) {
			meta["remeanflow"] = strings.Replace(meta["remeanflow"], from, to, 1)
		}
	}
	for want, damage := range map[string]func(tensors, map[string]string){
		"output.bias is missing":       func(ts tensors, _ map[string]string) { delete(ts, "output.bias") },
		`"more" is not part`:           func(ts tensors, _ map[string]string) { ts["more"] = ts["output.bias"] },
		"is [8], and the network need": func(ts tensors, _ map[string]string) { ts["output.bias"] = ts["input.bias"] },
		"not those of a remeanflow":    func(_ tensors, meta map[string]string) { clear(meta) },
		"upgrade remeanflow":           header(`"format":1`, `"format":2`),
		`unknown family "gan"`:         header(`"mlp"`, `"gan"`),
		"depth is 1000000000":          header(`"depth":1`, `"depth":1000000000`),
		"size outside":                 header(`"height":2`, `"height":-2`),
		"description is damaged":       header(`{`, `[`),
	} {
		ts, meta, err := fresh(t, 0).Contents()
		require.NoError(t, err)
		damage(ts, meta)
		path := filepath.Join(t.TempDir(), "m.safetensors")
		require.NoError(t, tensorfile.Write(path, ts, meta))
		_, err = load.Open(path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	require.NoError(t, fresh(t, 0).Save(path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	for size := info.Size() - 1; size > 8; size -= 37 {
		require.NoError(t, os.Truncate(path, size))
		_, err := load.Open(path)
		require.ErrorContains(t, err, "truncated")
	}
}
