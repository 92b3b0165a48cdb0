package data

import (
	"archive/zip"
	"bytes"
	"image/png"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestEDM2PixelsZippedOrUnpacked(t *testing.T) {
	zipped := fixture.Path("formats/edm2-dataset.zip")
	archive, err := zip.OpenReader(zipped)
	require.NoError(t, err)
	defer archive.Close()
	outer := t.TempDir()
	unpacked := filepath.Join(outer, "set")
	require.NoError(t, os.CopyFS(unpacked, archive))

	var again bytes.Buffer
	w, rezipped := zip.NewWriter(&again), filepath.Join(t.TempDir(), "again.ZIP")
	require.NoError(t, w.AddFS(os.DirFS(outer)))
	require.NoError(t, w.Close())
	require.NoError(t, os.WriteFile(rezipped, again.Bytes(), 0o600))

	contents, err := fs.ReadFile(archive, "00000/img00000005.png")
	require.NoError(t, err)
	want, err := png.Decode(bytes.NewReader(contents))
	require.NoError(t, err)

	for _, path := range []string{zipped, unpacked, rezipped} {
		s, err := Open(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, []int32{0, 0, 1, 1, 2, 2}, s.labels)
		assert.Len(t, s.Classes, 3)
		x := make([]float32, 16*16*3)
		_, err = s.Example(5, 0, x)
		require.NoError(t, err)
		assert.Equal(t, want, s.Geometry().Image(model.ToPixels(x)))
		s.Close()
	}
}

// latentFile has the mean c and the deviation 2 in channel c.
func latentFile(side int) *fstest.MapFile {
	var file bytes.Buffer
	_ = npy.WriteHeader(&file, npy.Float32, 8, side, side)
	for _, v := range []float32{0, 1, 2, 3, 2, 2, 2, 2} {
		file.Write(tensorfile.Bytes(slices.Repeat([]float32{v}, side*side)))
	}
	return &fstest.MapFile{Data: file.Bytes()}
}

func openFS(t *testing.T, files fs.FS) (*Set, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "set")
	require.NoError(t, os.CopyFS(dir, files))
	s, err := Open(t.Context(), dir)
	if err == nil {
		t.Cleanup(s.Close)
	}
	return s, err
}

func TestLatentsAreDrawnAroundTheirMeans(t *testing.T) {
	s, err := openFS(t, fstest.MapFS{"00000/a.npy": latentFile(64), "00000/._a.npy": {}, edm2Labels: {Data: []byte(`{"labels": null}`)}})
	require.NoError(t, err)
	assert.Empty(t, s.Classes)
	require.Equal(t, 1, s.Len())
	draw := func(visit uint64) []float32 {
		x := make([]float32, s.Geometry().Len())
		_, err := s.Example(0, visit, x)
		require.NoError(t, err)
		return x
	}
	first := draw(1)
	assert.NotEqual(t, first, draw(2))
	assert.Equal(t, first, draw(1))
	for c := range 4 {
		var latents []float64
		for pixel := range slices.Chunk(first, 4) {
			latents = append(latents, float64((pixel[c]-s.Encoding.Bias[c])/s.Encoding.Scale[c]))
		}
		mean, deviation := stat.MeanStdDev(latents, nil)
		assert.InDelta(t, c, mean, 0.125) // four standard errors
		assert.InDelta(t, 2, deviation, 0.09)
	}
}

func TestBadEDM2Sets(t *testing.T) {
	labelled := func(text string) fstest.MapFS {
		return fstest.MapFS{"a.npy": latentFile(2), edm2Labels: {Data: []byte(text)}}
	}
	for want, files := range map[string]fstest.MapFS{
		"holds no pictures":               {"notes.txt": {}},
		`no label for "a.npy"`:            labelled(`{"labels": []}`),
		"not a name and a class":          labelled(`{"labels": [["a.npy", -1]]}`),
		"dataset.json: unexpected":        labelled(`{"labels": [`),
		`"a.png" (image: unknown format)`: {"a.png": {Data: []byte("text")}},
		"the first image is 4×2×2":        {"a.npy": latentFile(2), "b.npy": latentFile(3)},
	} {
		s, err := openFS(t, files)
		if err == nil {
			_, err = s.Example(1, 0, make([]float32, s.Geometry().Len()))
		}
		assert.ErrorContains(t, err, want)
	}
}
