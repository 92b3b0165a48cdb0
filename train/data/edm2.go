package data

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/image/draw"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
)

const (
	edm2Labels = "dataset.json"
	maxClasses = 1 << 20
	maxSide    = 4096
)

// An edm2Set is what EDM2's data set tool writes: PNG files, or .npy files of a
// VAE's means and deviations, in the order of their names. They are read as they
// are needed.
type edm2Set struct {
	*Set
	files fs.FS
	names []string
}

func readEDM2(files fs.FS, where string) (*Set, error) {
	s := edm2Set{Set: &Set{Encoding: model.Pixels()}, files: files}
	if err := s.list(); err != nil {
		return nil, disk.Describe("read", where, err)
	}
	decode := s.picture
	if path.Ext(s.names[0]) == ".npy" {
		s.Encoding, decode = edm2.LatentEncoding(), s.latent
	}
	load := func(i int, visit uint64) ([]float32, error) {
		contents, err := fs.ReadFile(files, s.names[i])
		var x []float32
		if err == nil {
			x, err = decode(contents, latentKey(i, visit))
		}
		if err != nil {
			return nil, disk.Describe(fmt.Sprintf("read %q in", s.names[i]), where, err)
		}
		return x, nil
	}
	s.read = func(i int, visit uint64, x []float32) error {
		values, err := load(i, visit)
		copy(x, values)
		return err
	}
	_, err := load(0, 0) // sets the geometry
	return s.Set, err
}

// list finds the images and their labels. The digest covers their names, sizes
// and labels, and in a zip file their checksums.
func (s *edm2Set) list() error {
	hash := sha256.New()
	err := fs.WalkDir(s.files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && entry.Name()[0] == '.' || entry.Name() == "__MACOSX"
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if ending := strings.ToLower(path.Ext(name)); hidden || entry.IsDir() || ending != ".png" && ending != ".npy" {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Size() > 8*maxSide*maxSide {
			return fmt.Errorf("%q is too large to be one image", name)
		}
		s.names = append(s.names, name)
		fmt.Fprintln(hash, name, info.Size())
		if header, ok := info.Sys().(*zip.FileHeader); ok {
			fmt.Fprintln(hash, header.CRC32)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(s.names) == 0 {
		return errors.New("it holds no .png or .npy files")
	}
	if err := s.label(); err != nil {
		return err
	}
	fmt.Fprintln(hash, s.labels)
	s.digest = hex.EncodeToString(hash.Sum(nil)[:8])
	return nil
}

// label reads {"labels": [[name, class], …]}. Without it the set has no classes.
// A zip file of an unpacked set has all its names inside one more folder.
func (s *edm2Set) label() error {
	s.labels = make([]int32, len(s.names))
	root := path.Dir(path.Dir(s.names[0]))
	text, err := fs.ReadFile(s.files, edm2Labels)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = fs.ReadFile(s.files, path.Join(root, edm2Labels))
	} else {
		root = "."
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var listed struct{ Labels [][2]json.RawMessage }
	if err == nil {
		err = json.Unmarshal(text, &listed)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", edm2Labels, err)
	}
	if listed.Labels == nil {
		return nil
	}
	classes, count := map[string]int32{}, int32(0)
	for _, entry := range listed.Labels {
		var name string
		var class int32
		if json.Unmarshal(entry[0], &name) != nil || json.Unmarshal(entry[1], &class) != nil || class < 0 || class >= maxClasses {
			return fmt.Errorf("%s: [%.80s, %.80s] is not a name and a class number", edm2Labels, entry[0], entry[1])
		}
		classes[path.Join(root, strings.ReplaceAll(name, `\`, "/"))], count = class, max(count, class+1)
	}
	for i, name := range s.names {
		var ok bool
		if s.labels[i], ok = classes[name]; !ok {
			return fmt.Errorf("%s has no label for %q", edm2Labels, name)
		}
	}
	s.Classes = model.Numbered(int(count))
	return nil
}

// expect takes the first image's size as the set's, and holds the others to it.
func (s *edm2Set) expect(g model.Geometry) error {
	if min(g.Height, g.Width) < 1 || max(g.Height, g.Width) > maxSide {
		return fmt.Errorf("it is %v, and a side must be from 1 to %d", g, maxSide)
	}
	if s.geometry == (model.Geometry{}) {
		s.geometry = g
	}
	if g != s.geometry {
		return fmt.Errorf("it is %v, and the first image is %v", g, s.geometry)
	}
	return nil
}

func (s *edm2Set) picture(contents []byte, _ random.Key) ([]float32, error) {
	config, err := png.DecodeConfig(bytes.NewReader(contents))
	if err != nil {
		return nil, err
	}
	g := model.Geometry{Height: config.Height, Width: config.Width, Channels: 3}
	if config.ColorModel == color.GrayModel && s.geometry.Channels != 3 {
		g.Channels = 1
	}
	if err := s.expect(g); err != nil {
		return nil, err
	}
	decoded, err := png.Decode(bytes.NewReader(contents))
	if err != nil {
		return nil, err
	}
	rgba := image.NewRGBA(decoded.Bounds())
	draw.Draw(rgba, rgba.Rect, decoded, image.Point{}, draw.Src)
	x := make([]float32, g.Len())
	for i := range g.Height * g.Width {
		model.FromPixels(x[i*g.Channels:], rgba.Pix[4*i:][:g.Channels])
	}
	return x, nil
}

func (s *edm2Set) latent(contents []byte, key random.Key) ([]float32, error) {
	a, err := npy.Open(bytes.NewReader(contents), int64(len(contents)))
	if err != nil {
		return nil, err
	}
	channels := len(s.Encoding.Scale)
	if len(a.Shape) != 3 || a.Shape[0] != 2*channels {
		return nil, fmt.Errorf("it is %v; want [%d H W], a VAE's means and deviations", a.Shape, 2*channels)
	}
	g := model.Geometry{Height: a.Shape[1], Width: a.Shape[2], Channels: channels}
	if err := s.expect(g); err != nil {
		return nil, err
	}
	moments, err := a.Rows(0, 2*channels)
	if err != nil {
		return nil, err
	}
	x := make([]float32, g.Len())
	g.Channels *= 2
	drawLatent(x, g.ChannelsLast(moments), s.Encoding, key)
	return x, nil
}
