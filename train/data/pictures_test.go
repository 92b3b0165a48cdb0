package data

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

func TestEveryKindOfPictureIsWhatPillowMakesOfIt(t *testing.T) {
	got, want := open(t, Options{Size: image.Pt(16, 16)}, "testdata/pictures"), open(t, Options{}, "testdata/cropped.npy")
	names, err := os.ReadDir("testdata/pictures")
	require.NoError(t, err)
	require.Equal(t, len(names), got.Len())
	for i, name := range names {
		assert.InDeltaSlice(t, values(t, want, i, false), values(t, got, i, false), 4.5/127.5, name.Name())
	}
}

// tone is a grey picture of one level.
func tone(level byte) *fstest.MapFile {
	var file bytes.Buffer
	_ = png.Encode(&file, &image.Gray{Pix: []byte{level}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)})
	return &fstest.MapFile{Data: file.Bytes()}
}

// contents lists each picture as "level class".
func contents(t *testing.T, s *Set) (all []string) {
	t.Helper()
	for i := range s.Len() {
		text := fmt.Sprint(model.ToPixels(values(t, s, i, false))[0])
		if s.Classes != nil {
			text += " " + s.Classes[s.Label(i)]
		}
		all = append(all, text)
	}
	return all
}

func write(t *testing.T, name string, data []byte) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func tarOf(t *testing.T, files fs.FS) []byte {
	t.Helper()
	var file bytes.Buffer
	w := tar.NewWriter(&file)
	require.NoError(t, w.AddFS(files))
	require.NoError(t, w.Close())
	return file.Bytes()
}

func TestAFolderAndItsArchivesAgree(t *testing.T) {
	files := fstest.MapFS{
		"set/cat/a.PNG": tone(1), "set/cat/more/b": tone(2), "set/e\u0301lan/猫.png": tone(3),
		"set/.cache/x.png": tone(9), "__MACOSX/set/cat/._a.PNG": {}, "set/cat/Thumbs.db": {},
	}
	var zipped, packed bytes.Buffer
	z, g := zip.NewWriter(&zipped), gzip.NewWriter(&packed)
	require.NoError(t, z.AddFS(files))
	require.NoError(t, z.Close())
	_, _ = g.Write(tarOf(t, files))
	require.NoError(t, g.Close())
	folder, err := openFS(t, files)
	require.NoError(t, err)
	assert.Equal(t, model.Geometry{Height: 1, Width: 1, Channels: 1}, folder.Geometry())

	nested := fstest.MapFS{
		"cat.tar":  {Data: tarOf(t, fstest.MapFS{"a.png": tone(1), "b.png": tone(2)})},
		"élan.tar": {Data: tarOf(t, fstest.MapFS{"c.png": tone(3)})},
	}
	for name, data := range map[string][]byte{"a.zip": zipped.Bytes(), "a.tar": tarOf(t, files), "a.TAR.GZ": packed.Bytes(), "nested.tar": tarOf(t, nested)} {
		s := open(t, Options{Note: func(note string) { t.Error(note) }}, write(t, name, data))
		assert.Equal(t, []string{"1 cat", "2 cat", "3 élan"}, contents(t, s), name)
		assert.Equal(t, folder.Digest(), s.Digest(), name)
	}
	_, err = Open(t.Context(), write(t, "cut.tgz", packed.Bytes()[:packed.Len()/2]))
	assert.ErrorContains(t, err, "truncated")
}

func TestLayouts(t *testing.T) {
	for want, files := range map[string]fstest.MapFS{
		"1, 2":     {"a.png": tone(1), "b.png": tone(2)},
		"1 x, 2 y": {"train/x/a.png": tone(1), "train/y/a.png": tone(2), "val/x/a.png": tone(3)},
		"3 x, 4 y": {"x/a.png": tone(3), "y/a.png": tone(4), "preview.png": tone(5), "costs.csv": {Data: []byte("a,b\n")}},
		"5 2, 6 0": {"in/007.png": tone(5), "in/8.png": tone(6), "labels.csv": {Data: []byte("label,id\n2.0,7\n0,8\n")}},
	} {
		s, err := openFS(t, files)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(contents(t, s), ", "))
	}
}

func TestTablesAsSpreadsheetsSaveThem(t *testing.T) {
	clean := "file,label\n" + strings.Repeat("gone.png,x\n", 200) + "pics/a.png,\"robe, d'été\"\npics/é.png,bag\n"
	semicolons := "\"Label\";\"Notes\";\"File\"\r\nrobe, d'été ;;pics\\a.png\r\nbag;\"two\r\nlines\";é.PNG\r\n;;\r\n"
	wide, wideErr := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a.png\trobe, d'été\r\né.png\tbag")
	windows, err := charmap.Windows1252.NewEncoder().String(clean)
	require.NoError(t, wideErr)
	require.NoError(t, err)
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r"), semicolons, "sep=;\nMy labels, v2\n" + semicolons, wide, windows} {
		s, err := openFS(t, fstest.MapFS{"pics/a.png": tone(1), "pics/e\u0301.png": tone(2), "Labels.CSV": {Data: []byte(text)}})
		require.NoError(t, err, text)
		assert.Equal(t, []string{"1 robe, d'été", "2 bag"}, contents(t, s), text)
	}
	for want, text := range map[string]string{`as both "x" and "y"`: "a.png,x\na.png,y", "labels none of the pictures": "b.png,x"} {
		_, err := openFS(t, fstest.MapFS{"a.png": tone(1), "labels.csv": {Data: []byte(text)}})
		assert.ErrorContains(t, err, want)
	}
}

func TestWhatIsLeftOutIsListedOnEveryOpening(t *testing.T) {
	huge := append([]byte("GIF89a"), 0xff, 0xff, 0xff, 0xff, 0, 0, 0)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"a.png": tone(1), "cut.png": {Data: tone(2).Data[:40]}, "huge.gif": {Data: huge}, "notes.txt": {Data: []byte("hello")},
	}))
	for range 2 {
		var notes []string
		assert.Equal(t, 1, open(t, Options{Note: func(note string) { notes = append(notes, note) }}, dir).Len())
		assert.Regexp(t, `left out 2 .*"cut.png" .*"huge.gif" \(it is 65535×65535.*left out 1 .*not pictures: "notes.txt"`, strings.Join(notes, " "))
	}
}

func TestTheCacheResumesFollowsItsSourceAndMendsItself(t *testing.T) {
	t.Setenv(disk.CacheVariable, t.TempDir())
	const count = shardEntries + 300
	array := func(first byte) []byte {
		var file bytes.Buffer
		require.NoError(t, npy.WriteHeader(&file, npy.Uint8, count, 1, 1))
		return append(append(file.Bytes(), first), make([]byte, count-1)...)
	}
	path, decoded := write(t, "x.npy", array(7)), 0
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := Options{Progress: func(done, _ int) {
		if decoded++; done > shardEntries {
			cancel()
		}
	}}
	_, err := o.Open(ctx, path)
	require.ErrorIs(t, err, context.Canceled)
	for _, want := range []int{300, 0} {
		decoded = 0
		assert.Equal(t, count, open(t, o, path).Len())
		assert.Equal(t, want, decoded)
	}

	require.NoError(t, os.WriteFile(path, append(array(8), 0), 0o600))
	s := open(t, o, path)
	assert.Equal(t, "8", contents(t, s)[0])
	shards, err := filepath.Glob(filepath.Join(os.Getenv(disk.CacheVariable), "data", "*", "*-000000"))
	require.NoError(t, err)
	require.Len(t, shards, 1, "the old one is gone")
	require.NoError(t, os.WriteFile(shards[0], make([]byte, 99), 0o600))
	assert.ErrorContains(t, s.Image(0, false, make([]float32, 1)), "damaged")
	assert.Equal(t, "8", contents(t, open(t, o, path))[0])
}

func TestArraysOfEveryRange(t *testing.T) {
	for _, planes := range [][]float32{{0, 51, 255}, {0, 0.2, 1}, {-1, -0.6, 1}} {
		var file bytes.Buffer
		archive := zip.NewWriter(&file)
		for name, a := range map[string]struct {
			shape []int
			data  []float32
		}{"X.npy": {[]int{1, 3, 1, 2}, []float32{planes[0], 0, planes[1], 0, planes[2], 0}}, "y.npy": {[]int{1, 1}, []float32{2}}} {
			w, err := archive.Create(name)
			require.NoError(t, err)
			require.NoError(t, npy.WriteHeader(w, npy.Float32, a.shape...))
			_, _ = w.Write(tensorfile.Bytes(a.data))
		}
		require.NoError(t, archive.Close())
		s := open(t, Options{}, write(t, "a.npz", file.Bytes()))
		assert.Equal(t, []byte{0, 51, 255}, model.ToPixels(values(t, s, 0, false))[:3])
		assert.Equal(t, 2, s.Label(0))
	}
}

func TestCIFAR(t *testing.T) {
	record := func(label byte) []byte {
		return slices.Concat([]byte{label}, bytes.Repeat([]byte{10}, 1024), bytes.Repeat([]byte{20}, 1024), binary.BigEndian.AppendUint16(make([]byte, 1022), 30))
	}
	s := open(t, Options{}, write(t, "cifar.tar", tarOf(t, fstest.MapFS{
		"c/data_batch_1.bin": {Data: append(record(1), record(0)...)}, "c/test_batch.bin": {Data: record(1)},
		"c/batches.meta.txt": {Data: []byte("airplane\nautomobile\n\n")},
	})))
	assert.Equal(t, []string{"10 automobile", "10 airplane"}, contents(t, s))
	assert.Equal(t, []byte{10, 20, 30}, model.ToPixels(values(t, s, 0, false))[3*1023:])
	assert.Equal(t, []string{"10 1"}, contents(t, open(t, Options{}, write(t, "test_batch.bin", record(1)))))
}
