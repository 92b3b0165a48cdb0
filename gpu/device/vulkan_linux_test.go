package device

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/disk"
)

func TestTheLoaderIdentifiesAnAdapter(t *testing.T) {
	infos := []Info{{Name: open(t).Info().Name}, {Name: "no such adapter"}}
	identify(infos, cards())
	assert.Greater(t, infos[0].Memory, 256<<20)
	assert.Less(t, infos[0].Memory, 1<<44)
	assert.Regexp(t, `^\w{8}(-\w{4}){3}-\w{12}$`, infos[0].UUID)
	assert.NotEmpty(t, strings.Trim(infos[0].UUID, "0-"))
	assert.Zero(t, infos[1].Memory)
}

// The machine's own driver stands in for NVIDIA's.
func TestASuppliedManifestLoadsItsLibrary(t *testing.T) {
	want := open(t).Info().Name
	manifests, err := filepath.Glob("/usr/share/vulkan/icd.d/*.json")
	require.NoError(t, err)
	manifests = append(manifests, filepath.SplitList(os.Getenv("VK_ICD_FILENAMES"))...)
	t.Setenv(disk.CacheVariable, t.TempDir())
	t.Setenv("VK_ICD_FILENAMES", "")
	t.Setenv("VK_DRIVER_FILES", "")
	require.NoError(t, os.Unsetenv("VK_DRIVER_FILES"))

	names := func(library string) (found []string) {
		undo, err := supplyManifests(library)
		require.NoError(t, err)
		defer undo()
		s, all, err := list()
		defer s.release()
		require.NoError(t, err)
		for _, info := range all {
			found = append(found, info.Name)
		}
		return found
	}
	assert.Empty(t, names("libabsent.so"))
	assert.True(t, slices.ContainsFunc(manifests, func(path string) bool {
		var manifest struct {
			ICD struct {
				Library string `json:"library_path"`
			}
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &manifest))
		library := manifest.ICD.Library
		if strings.HasPrefix(library, ".") {
			library = filepath.Join(filepath.Dir(path), library)
		}
		return slices.Contains(names(library), want)
	}))
}
