// Package coupling makes and stores reflow pairs: noise, with the image that a
// teacher turns it into.
//
// A store is a folder of safetensors shards and a manifest. Pair i is a function
// of the manifest and of i alone, so a store can be resumed and extended. Only
// the image is stored, in float16; the noise is drawn again from the seed and i.
package coupling

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// Format is the version of the stores that are written.
const Format = 1

// ManifestFile is the manifest's name in a store.
const ManifestFile = "manifest.json"

// MaxCount is the most pairs in a store.
const MaxCount = 1_000_000_000

// A Manifest describes a store.
type Manifest struct {
	Format int `json:"format"`
	Count  int `json:"count"`
	Recipe
}

// Recipe is the part of a manifest that decides what each pair is, and where.
type Recipe struct {
	Teacher  string         `json:"teacher"`         // its digest
	Guide    string         `json:"guide,omitempty"` // its digest
	Geometry model.Geometry `json:"geometry"`
	Classes  int            `json:"classes"`
	sample.Method
	Seed      uint64 `json:"seed"`
	ShardSize int    `json:"shard_size"` // pairs in each shard but the last
}

// ReadManifest reads the manifest of the store in a folder.
func ReadManifest(dir string) (Manifest, error) {
	var m Manifest
	path := filepath.Join(dir, ManifestFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) && disk.Exists(dir) {
		return m, fmt.Errorf("%s holds no pairs: it has no %s", dir, ManifestFile)
	} else if err != nil {
		return m, disk.Describe("read the pairs in", dir, err)
	}
	err = json.Unmarshal(data, &m)
	switch {
	case m.Format > Format && m.Teacher != "":
		return m, fmt.Errorf("%s has format %d, and this build reads up to %d; upgrade remeanflow", path, m.Format, Format)
	case err != nil:
		return m, fmt.Errorf("%s is damaged: %w", path, err)
	case min(m.Format, m.Count, m.ShardSize, m.Geometry.Len()) < 1 || m.Count > MaxCount:
		return m, fmt.Errorf("%s is not a manifest of pairs", path)
	}
	return m, nil
}

func (m Manifest) write(dir string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteBytes(filepath.Join(dir, ManifestFile), append(data, '\n'))
}

func (m Manifest) shards() int { return (m.Count + m.ShardSize - 1) / m.ShardSize }

// share is the number of pairs that a shard holds once the store is complete.
func (m Manifest) share(shard int) int { return min(m.ShardSize, m.Count-shard*m.ShardSize) }
