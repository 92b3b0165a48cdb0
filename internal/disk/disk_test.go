package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// contents maps the name of each file in a folder to what it holds.
func contents(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, e := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, e.Name())) // a folder holds nothing
		files[e.Name()] = string(data)
	}
	return files
}

func TestWriteCreatesAndReplaces(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	path := filepath.Join(dir, "a")
	assert.False(t, Exists(path))
	for _, data := range []string{"the first", "second"} {
		require.NoError(t, WriteBytes(path, []byte(data)))
		assert.Equal(t, map[string]string{"a": data}, contents(t, dir))
	}
	assert.True(t, Exists(path))
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("device lost")
	path := filepath.Join(dir, "a")
	require.NoError(t, WriteBytes(path, []byte("old")))
	err := Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<17)) // more than is buffered
		require.NoError(t, err)
		assert.Equal(t, "old", contents(t, dir)["a"])
		return failure
	})
	assert.Equal(t, failure, err)
	assert.Equal(t, map[string]string{"a": "old"}, contents(t, dir))
}

func TestWriteOverAFolder(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a")
	require.NoError(t, os.Mkdir(path, 0o777))
	err := WriteBytes(path, nil)
	require.ErrorContains(t, err, "write "+path+": ")
	assert.NotContains(t, err.Error(), partialSuffix)
	assert.Len(t, contents(t, dir), 1)
}

func TestLock(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	unlock, err := Lock(dir, ".x")
	require.NoError(t, err)
	kept, partial := filepath.Join(dir, ".other"+partialSuffix), filepath.Join(dir, ".x"+partialSuffix)
	require.NoError(t, errors.Join(WriteBytes(kept, nil), WriteBytes(partial, nil)))

	_, err = Lock(dir, ".x")
	assert.EqualError(t, err, "another job is writing to "+dir)
	assert.FileExists(t, partial, "the holder may still be writing it")

	unlock()
	unlock, err = Lock(dir, ".x")
	require.NoError(t, err)
	defer unlock()
	assert.NoFileExists(t, partial)
	assert.FileExists(t, kept)
}

func TestDescribe(t *testing.T) {
	for _, cause := range []error{
		fs.ErrPermission,
		&fs.PathError{Op: "open", Path: "b", Err: fs.ErrPermission},
		&os.LinkError{Op: "rename", Old: "b", New: "c", Err: fs.ErrPermission},
	} {
		err := Describe("read", "a", cause)
		assert.EqualError(t, err, "read a: permission denied")
		assert.ErrorIs(t, err, fs.ErrPermission)
	}
}
