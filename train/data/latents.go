package data

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
)

const maxSide = 4096

// openLatents takes what EDM2's data set tool writes: a .npy file of a VAE's means and
// deviations for each image. They are read as they are needed. The digest covers their
// names, sizes and labels, and in a zip file their checksums.
func openLatents(files fs.FS, where string, names []string) (s *Set, err error) {
	s = &Set{Encoding: edm2.LatentEncoding(), labels: make([]int32, len(names))}
	read := func(name string) ([]byte, error) {
		return readWhole(func() (io.ReadCloser, error) { return files.Open(name) })
	}
	for _, table := range []string{edm2Labels, path.Join(path.Dir(path.Dir(names[0])), edm2Labels)} {
		if text, err := read(table); err == nil {
			if s.Classes, s.labels, err = labelByJSON(table, text, names); err != nil {
				return nil, err
			}
		}
	}
	hash := sha256.New()
	for i, name := range names {
		info, err := fs.Stat(files, name)
		if err != nil {
			return nil, err
		}
		fmt.Fprintln(hash, path.Base(name), info.Size(), s.labels[i])
		if header, ok := info.Sys().(*zip.FileHeader); ok {
			fmt.Fprintln(hash, header.CRC32)
		}
	}
	s.digest = fmt.Sprintf("%x", hash.Sum(nil)[:8])

	load := func(i int) (g model.Geometry, moments []float32, err error) {
		contents, err := read(names[i])
		if err == nil {
			g, moments, err = decodeMoments(contents, len(s.Encoding.Scale))
		}
		if err == nil && i > 0 && g != s.geometry {
			err = fmt.Errorf("it is %v, and the first image is %v", g, s.geometry)
		}
		if err != nil {
			err = disk.Describe(fmt.Sprintf("read %q in", names[i]), where, err)
		}
		return g, moments, err
	}
	s.read = func(i int, _ bool) ([]float32, error) {
		_, moments, err := load(i)
		return moments, err
	}
	s.geometry, _, err = load(0)
	return s, err
}

func decodeMoments(contents []byte, channels int) (g model.Geometry, moments []float32, err error) {
	a, err := npy.Open(bytes.NewReader(contents), int64(len(contents)))
	if err != nil {
		return g, nil, err
	}
	if len(a.Shape) != 3 || a.Shape[0] != 2*channels || min(a.Shape[1], a.Shape[2]) < 1 || max(a.Shape[1], a.Shape[2]) > maxSide {
		return g, nil, fmt.Errorf("it is %v; want [%d H W], a VAE's means and deviations", a.Shape, 2*channels)
	}
	both := model.Geometry{Height: a.Shape[1], Width: a.Shape[2], Channels: 2 * channels}
	moments, err = a.Rows(0, 2*channels)
	return model.Geometry{Height: both.Height, Width: both.Width, Channels: channels}, both.ChannelsLast(moments), err
}

// drawLatent fills x [h,w,C] with scale·(mean + deviation·ε) + bias, from the means
// and deviations [h,w,2C].
func drawLatent(x, moments []float32, e model.Encoding, key random.Key) {
	var noise [4]float64
	for i, channels := 0, len(e.Scale); i < len(x); i++ {
		if i%4 == 0 {
			noise = key.Normal(uint32(i / 4))
		}
		c := i % channels
		mean, deviation := moments[2*i-c], moments[2*i-c+channels]
		x[i] = e.Scale[c]*(mean+deviation*float32(noise[i%4])) + e.Bias[c]
	}
}
