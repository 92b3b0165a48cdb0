package data

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"os"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// A cache is a folder with one source's pictures, as one set of options makes them. A
// shard holds the records of so many entries, each followed by its CRC-32. A record is RGB
// bytes, or float16 means and deviations, for the picture and then perhaps for its mirror.
type cache struct {
	Options
	dir   string
	stamp string // of the source; the shards' names start with it
}

const (
	shardEntries = 4096
	// cacheVersion changes whenever a source would give other records or labels.
	cacheVersion = 1
	indexFile    = "index.gob"
)

// An index is all that opening a finished cache needs.
type index struct {
	Stamp   string
	Size    image.Point // of the pictures
	Grey    bool        // all of them are
	Shards  int
	Places  []uint32 // shard · shardEntries + record
	Labels  []int32
	Classes []string
	Digest  string
	Notes   []string
}

func digest(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))[:16]
}

func (o Options) cached(ctx context.Context, src *source) (*Set, error) {
	where, err := filepath.Abs(src.where)
	if err != nil {
		return nil, err
	}
	var encoder string
	if l := o.Latents; l != nil {
		if encoder, err = l.VAE.Checksum(ctx); err != nil {
			return nil, err
		}
		encoder = digest(encoder, l.Encoding.UnitRange, o.mirrored())
	}
	c := cache{Options: o, stamp: digest(src.stamp)}
	if c.dir, err = disk.Cache("data", digest(cacheVersion, where, o.Size, encoder)); err != nil {
		return nil, err
	}
	release, err := disk.Await(ctx, filepath.Join(c.dir, indexFile), func() { o.note("waiting for another job to decode %s", src.where) })
	if err != nil {
		return nil, fmt.Errorf("%w; %s moves the cache", err, disk.CacheVariable)
	}
	defer release()

	x, ok := disk.Recall[index](filepath.Join(c.dir, indexFile))
	for shard := 0; ok && shard < x.Shards; shard++ {
		ok = disk.Exists(c.shardPath(shard))
	}
	if !ok || x.Stamp != c.stamp {
		if o.CachedOnly {
			return nil, ErrNotCached
		}
		if x, err = c.build(ctx, src); err != nil {
			return nil, err
		}
	}
	for _, line := range x.Notes {
		o.note("%s", line)
	}
	return c.open(x)
}

func (o Options) mirrored() bool { return o.Latents != nil && (o.Flip || o.Latents.Mirrors) }

func (c cache) shardPath(shard int) string {
	return filepath.Join(c.dir, fmt.Sprintf("%s-%06d", c.stamp, shard))
}

// geometry is that of the latents of pictures of a size.
func (l *Latents) geometry(size image.Point) model.Geometry {
	return model.Geometry{Height: size.Y / l.VAE.Factor(), Width: size.X / l.VAE.Factor(), Channels: l.VAE.Latents}
}

func (c cache) open(x index) (*Set, error) {
	s := &Set{Classes: x.Classes, Encoding: model.Pixels(), geometry: rgb(x.Size), labels: x.Labels, digest: x.Digest, mirrors: c.mirrored()}
	var shards []*os.File
	s.close = func() {
		for _, f := range shards {
			_ = f.Close()
		}
	}
	for shard := range x.Shards {
		f, err := os.Open(c.shardPath(shard))
		if err != nil {
			s.Close()
			return nil, disk.Describe("read", c.shardPath(shard), err)
		}
		shards = append(shards, f)
	}
	size := s.geometry.Len()
	if c.Latents != nil {
		s.Encoding, s.geometry = c.Latents.Encoding, c.Latents.geometry(x.Size)
		if size = 4 * s.geometry.Len(); s.mirrors {
			size *= 2
		}
	} else if c.Channels == 1 || c.Channels == 0 && x.Grey {
		s.geometry.Channels = 1
	}

	s.read = func(i int, mirrored bool) ([]float32, error) {
		f, record := shards[x.Places[i]/shardEntries], make([]byte, size+crc32.Size)
		_, err := f.ReadAt(record, int64(x.Places[i]%shardEntries)*int64(len(record)))
		if err != nil || binary.LittleEndian.Uint32(record[size:]) != crc32.ChecksumIEEE(record[:size]) {
			_ = os.Remove(f.Name())
			return nil, fmt.Errorf("the cached pictures in %s are damaged; the same command decodes them again", f.Name())
		}
		switch record = record[:size]; {
		case c.Latents != nil:
			moments := make([]float32, 2*s.geometry.Len())
			if mirrored {
				record = record[2*len(moments):]
			}
			return moments, tensorfile.Decode(moments, record[:2*len(moments)], tensorfile.F16)
		case s.geometry.Channels == 1:
			return model.Values(picture.Grey(record)), nil
		default:
			return model.Values(record), nil
		}
	}
	return s, nil
}
