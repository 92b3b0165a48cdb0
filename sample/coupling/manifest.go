// Package coupling makes and stores reflow pairs: noise, with the image that a
// teacher's flow joins it to.
//
// A store is a folder of safetensors shards and a manifest. It has a series of
// pairs for each [Kind]. Pair i of a series is a function of the manifest and of i
// alone, so a store can be resumed, extended, and made by many jobs at once.
package coupling

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// Format is the version of the stores that are written.
const Format = 1

// ManifestFile is the manifest's name in a store.
const ManifestFile = "manifest.json"

// MaxCount is the most pairs of one kind.
const MaxCount = 1_000_000_000

// A Kind is where pairs come from.
type Kind string

// The kinds.
const (
	// Synthetic pairs run from noise to an image. Their noise is not stored, but
	// drawn again from the seed and i.
	Synthetic Kind = "synthetic"
	// Real pairs run from an image back to noise, without guidance.
	Real Kind = "real"
	// Imported pairs were made elsewhere.
	Imported Kind = "imported"
)

// Kinds lists the kinds, in the order in which a store numbers its pairs.
func Kinds() []Kind { return []Kind{Synthetic, Real, Imported} }

// A Manifest describes a store.
type Manifest struct {
	Format int `json:"format"`
	Shared
	Series map[Kind]Series `json:"series"`
}

// Shared is what all of a store's pairs have in common.
type Shared struct {
	Teacher   string         `json:"teacher"` // its digest
	Geometry  model.Geometry `json:"geometry"`
	Classes   int            `json:"classes"`
	Seed      uint64         `json:"seed"`
	ShardSize int            `json:"shard_size"` // pairs in each shard but a series' last
}

// A Series is the pairs of one kind.
type Series struct {
	Count int `json:"count"`
	Order
	sample.Choice
	// Arithmetic is the one that it was begun in. Shards of any kind go together.
	gpu.Arithmetic
}

// An Order is how a series was asked for.
type Order struct {
	Asked sample.Method `json:"asked,omitzero"`
	Guide string        `json:"guide,omitempty"` // its digest
	// Data is the digest of the images, or of the imported arrays. Synthetic
	// pairs have one if their labels follow the data.
	Data string `json:"data,omitempty"`
}

// Method is the series' method, with the solver that was chosen for it.
func (s Series) Method() sample.Method { return s.Asked.With(s.Choice) }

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
	}
	valid := min(m.Format, m.Len(), m.ShardSize, m.Geometry.Len()) >= 1
	for _, s := range m.Series {
		valid = valid && s.Count >= 0 && s.Count <= MaxCount
	}
	if !valid {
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

// Len is the number of pairs of all kinds.
func (m Manifest) Len() (n int) {
	for _, kind := range Kinds() {
		n += m.Series[kind].Count
	}
	return n
}

// String counts the pairs, such as "600 synthetic and 400 real pairs".
func (m Manifest) String() string {
	var counts []string
	for _, kind := range Kinds() {
		if n := m.Series[kind].Count; n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", kind))
		}
	}
	return strings.Join(counts, " and ") + " pairs"
}

// Bytes is the size of so many pairs on disk.
func Bytes(kind Kind, count int, g model.Geometry) int {
	const labelAndLength = 8 + 4
	if kind == Synthetic {
		return count * (2*g.Len() + labelAndLength)
	}
	return count * (4*g.Len() + labelAndLength)
}

// Evaluations counts those of the teacher that one synthetic or real pair costs, and
// those that guidance adds.
func (k Kind) Evaluations(m sample.Method, teacher model.Description) (own, guiding int) {
	if k == Real {
		return m.InverseEvaluations(teacher), 0
	}
	return m.Evaluations(teacher)
}
