package data

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/idx"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }

func TestBuiltin(t *testing.T) {
	s, err := Open(t.Context(), Builtin)
	require.NoError(t, err)
	assert.Equal(t, 5000, s.Len())
	label, err := s.Example(0, 0, make([]float32, 28*28))
	require.NoError(t, err)
	assert.Equal(t, "ankle boot", s.Classes[label])
}

func TestIDXFolder(t *testing.T) {
	dir := t.TempDir()
	images, labels := filepath.Join(dir, "train-images-idx3-ubyte.gz"), filepath.Join(dir, "train-labels-idx1-ubyte")
	_, err := Open(t.Context(), dir)
	assert.ErrorContains(t, err, "holds no pictures")

	require.NoError(t, disk.Write(images, idx.Array{Shape: []int{2, 1, 2}, Data: []byte{1, 2, 0, 255}}.Write))
	_, err = Open(t.Context(), dir)
	assert.ErrorContains(t, err, "train-labels-idx1-ubyte")
	assert.ErrorIs(t, err, os.ErrNotExist)

	require.NoError(t, os.WriteFile(labels, []byte{0, 0, 8, 1, 0, 0, 0, 3, 0, 2, 1}, 0o600))
	_, err = Open(t.Context(), dir)
	assert.ErrorContains(t, err, "not the labels of 2 images")

	require.NoError(t, os.WriteFile(labels, []byte{0, 0, 8, 1, 0, 0, 0, 2, 0, 2}, 0o600))
	for _, path := range []string{dir, images} {
		s, err := Open(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, model.Geometry{Height: 1, Width: 2, Channels: 1}, s.Geometry())
		assert.Equal(t, []string{"0", "1", "2"}, s.Classes)
		x := make([]float32, 2)
		label, err := s.Example(1, 0, x)
		require.NoError(t, err)
		assert.Equal(t, 2, label)
		assert.Equal(t, []float32{-1, 1}, x)
	}
}
