package published

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// A mirror serves one file under every name, and can break off half way.
type mirror struct {
	*httptest.Server
	contents []byte
	broken   bool
	requests []string
}

func newMirror(t *testing.T) *mirror {
	t.Helper()
	m := &mirror{contents: bytes.Repeat([]byte{1, 2, 3, 0}, 250)}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests = append(m.requests, r.URL.Path+" "+r.Header.Get("Range"))
		w.Header().Set("ETag", strconv.Quote(strconv.Itoa(int(m.contents[0]))))
		if m.broken {
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write(m.contents[:500])
			return
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(m.contents))
	}))
	t.Cleanup(m.Close)
	t.Setenv(MirrorVariable, m.URL)
	t.Setenv(disk.CacheVariable, t.TempDir())
	return m
}

func TestADownloadResumesOnlyTheSameFile(t *testing.T) {
	for _, first := range []byte{1, 9} {
		m := newMirror(t)
		m.broken = true
		_, err := Fetcher{}.Path(t.Context(), Inception)
		require.ErrorContains(t, err, "the same command resumes it")
		assert.False(t, Cached(Inception))

		m.broken, m.contents[0] = false, first
		for range 2 {
			path, err := Fetcher{}.Path(t.Context(), Inception)
			require.NoError(t, err)
			got, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, m.contents, got)
		}
		require.Len(t, m.requests, 2)
		assert.Contains(t, m.requests[1], "bytes=499-")
	}
}

func TestAFolderComesWithItsLicence(t *testing.T) {
	m, said := newMirror(t), ""
	path, err := Fetcher{Note: func(note string) { said = note }}.Path(t.Context(), "sd-vae-ft-mse")
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(path, "config.json"))
	assert.Equal(t, []string{"/sd-vae-ft-mse/config.json ", "/sd-vae-ft-mse/diffusion_pytorch_model.safetensors "}, m.requests)
	assert.Contains(t, said, "licence is MIT")
}

func TestOfflineAndLocalFiles(t *testing.T) {
	const name = "edm2-img64-s-1073741-0.045.pkl"
	newMirror(t).Close()
	_, err := Fetcher{}.Path(t.Context(), name)
	assert.ErrorContains(t, err, "seems to be offline")

	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile(name, nil, 0o600))
	path, err := Fetcher{}.Path(t.Context(), name)
	require.NoError(t, err)
	assert.Equal(t, name, path)
}
