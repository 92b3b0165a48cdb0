package coupling

import (
	"encoding/binary"
	"math"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// A batch is some pairs: images and noise [N,H,W,C], and labels.
type batch struct {
	x, z   []float32
	labels []int
}

// unfit reports whether a shard cannot hold a value.
func unfit(v float32) bool { return !(math.Abs(float64(v)) <= 65504) }

// spread is the root mean square of the noise.
func (b batch) spread() float64 {
	var sum float64
	for _, z := range b.z {
		sum += float64(z * z)
	}
	return math.Sqrt(sum / float64(len(b.z)))
}

// A draft is a shard in memory, which may not be full yet.
type draft struct {
	len     int
	columns map[string][]byte
}

func newDraft() *draft { return &draft{columns: map[string][]byte{}} }

func (d *draft) add(kind Kind, b batch) {
	le, c, size := binary.LittleEndian, d.columns, len(b.x)/len(b.labels)
	for row, label := range b.labels {
		var sum float64
		for i := row * size; i < (row+1)*size; i++ {
			sum += float64((b.z[i] - b.x[i]) * (b.z[i] - b.x[i]))
		}
		c[lengthsName] = le.AppendUint32(c[lengthsName], math.Float32bits(float32(sum/float64(size))))
		c[labelsName] = le.AppendUint64(c[labelsName], uint64(label))
	}
	if c[imagesName] = tensorfile.AppendHalves(c[imagesName], b.x); kind != Synthetic {
		c[noiseName] = tensorfile.AppendHalves(c[noiseName], b.z)
	}
	d.len += len(b.labels)
}
