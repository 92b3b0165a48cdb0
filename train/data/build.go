package data

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/vae"
)

// A listing says what a shard holds. It is written once the shard is whole, so an
// interrupted build carries on from there.
type listing struct {
	Records  []record
	Skipped  skipList
	Coloured bool
}

type record struct {
	Name         string
	Label        int32
	Place, Check uint32
}

// A builder fills a cache.
type builder struct {
	cache
	reader
	source  *source
	encoder *vae.Encoder // nil for pixels
	done    int
}

func (c cache) build(ctx context.Context, src *source) (x index, err error) {
	x = index{Stamp: c.stamp, Size: c.Size}
	if x.Size == (image.Point{}) {
		if x.Size, err = src.commonSize(); err != nil {
			return x, err
		}
		if x.Size == (image.Point{}) || max(x.Size.X, x.Size.Y) > 128 {
			x.Size, x.Notes = image.Pt(32, 32), []string{"cropping the pictures in " + src.where + " to 32×32; --size overrides that"}
		}
	}
	b := builder{cache: c, reader: src.read(x.Size), source: src}
	defer b.stop()
	if l := c.Latents; l != nil {
		if b.encoder, err = l.VAE.NewEncoder(ctx, l.Engine, model.Description{Geometry: l.geometry(x.Size), Encoding: l.Encoding}); err != nil {
			return x, err
		}
		defer b.encoder.Close()
	}
	old, _ := os.ReadDir(c.dir) // tidying is best effort
	for _, e := range old {
		if !e.IsDir() && !strings.HasPrefix(e.Name(), c.stamp) {
			_ = os.Remove(filepath.Join(c.dir, e.Name()))
		}
	}

	var all listing
	for ; b.done == x.Shards*shardEntries; x.Shards++ {
		l, err := b.shard(ctx, x.Shards)
		if err != nil {
			return x, err
		}
		all = listing{append(all.Records, l.Records...), append(all.Skipped, l.Skipped...), all.Coloured || l.Coloured}
	}
	if err := b.finish(&x, all); err != nil {
		return x, fmt.Errorf("read %s: %w", src.where, err)
	}
	return x, disk.Remember(filepath.Join(c.dir, indexFile), x)
}

// shard makes the next one, or passes over its entries if it is there.
func (b *builder) shard(ctx context.Context, number int) (l listing, err error) {
	path := b.shardPath(number)
	if l, ok := disk.Recall[listing](path + ".gob"); ok && disk.Exists(path) {
		for range len(l.Records) + len(l.Skipped) {
			if _, err, _ := b.next(); err != nil {
				return l, err
			}
			b.done++
		}
		return l, nil
	}
	err = disk.Write(path, func(w io.Writer) error {
		for range shardEntries / batchSize {
			batch, err := b.take(ctx, batchSize)
			if err != nil || len(batch) == 0 {
				return err
			}
			for _, d := range batch {
				if err := b.add(ctx, w, &l, number, d); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return l, err
	}
	return l, disk.Remember(path+".gob", l)
}

func (b *builder) add(ctx context.Context, w io.Writer, l *listing, shard int, d *decoded) (err error) {
	if b.done++; b.Progress != nil && b.done >= batchSize { // a few take no time
		b.Progress(b.done, b.source.total)
	}
	if d.rgb == nil {
		l.Skipped = append(l.Skipped, skipOf(d))
		return nil
	}
	for i := 0; i < len(d.rgb) && !l.Coloured; i += 3 {
		l.Coloured = d.rgb[i] != d.rgb[i+1] || d.rgb[i] != d.rgb[i+2]
	}
	data := d.rgb
	if b.encoder != nil {
		if data, err = b.encode(ctx, model.Values(d.rgb)); err != nil {
			return err
		}
	}
	r := record{d.name, int32(d.label), uint32(shard*shardEntries + len(l.Records)), crc32.ChecksumIEEE(data)}
	l.Records = append(l.Records, r)
	_, err = w.Write(binary.LittleEndian.AppendUint32(data, r.Check))
	return err
}

func (b *builder) encode(ctx context.Context, x []float32) ([]byte, error) {
	moments, err := b.encoder.Encode(ctx, x)
	data := tensorfile.AppendHalves(nil, moments)
	if err == nil && b.mirrored() {
		mirror(x, rgb(b.size))
		moments, err = b.encoder.Encode(ctx, x)
		data = tensorfile.AppendHalves(data, moments)
	}
	return data, err
}

// finish labels the pictures, in the order of their names, so that a folder and an archive
// of it give the same set.
func (b *builder) finish(x *index, all listing) error {
	if len(all.Records) == 0 {
		return fmt.Errorf("%s", strings.Join(append([]string{"it holds no pictures"}, all.Skipped[:min(len(all.Skipped), 3)].summary("it", "")...), "; "))
	}
	slices.SortStableFunc(all.Records, func(a, b record) int { return strings.Compare(a.Name, b.Name) })
	names, own := make([]string, len(all.Records)), make([]int32, len(all.Records))
	for i, r := range all.Records {
		names[i], own[i] = r.Name, r.Label
	}
	l, err := b.source.label(names, own)
	if err != nil {
		return err
	}
	hash := sha256.New()
	for i, r := range all.Records {
		if l.labels[i] == noLabel {
			all.Skipped = append(all.Skipped, skip{Name: r.Name, Reason: l.reason})
			continue
		}
		x.Places, x.Labels = append(x.Places, r.Place), append(x.Labels, l.labels[i])
		fmt.Fprintln(hash, r.Check, l.labels[i])
	}
	x.Classes, x.Grey, x.Digest = l.classes, !all.Coloured, digest(hash.Sum(nil), x.Size)

	list := filepath.Join(b.dir, "left-out.txt")
	x.Notes = append(x.Notes, all.Skipped.summary(b.source.where, list)...)
	return disk.Write(list, func(w io.Writer) error {
		for _, s := range all.Skipped {
			if _, err := fmt.Fprintf(w, "%q: %s\n", s.Name, s.Reason); err != nil {
				return err
			}
		}
		return nil
	})
}
