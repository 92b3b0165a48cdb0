package load_test

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/sit"
)

type tensors = map[string]tensorfile.Tensor

// bare writes a model's tensors with no description, as other programs do.
func bare(t *testing.T, m *model.Model, change func(tensors)) string {
	t.Helper()
	ts, _, err := m.Contents()
	require.NoError(t, err)
	change(ts)
	path := filepath.Join(t.TempDir(), "bare.safetensors")
	require.NoError(t, tensorfile.Write(path, ts, nil))
	return path
}

func TestSnapshotsDescribeThemselves(t *testing.T) {
	m := fixture.Model(t, "edm2-tiny.pkl")
	n := m.Network.(edm2.Network)
	assert.Equal(t, []int{16, 32}, n.Widths)
	assert.Equal(t, map[string]int{"enc.8x8_block0": 4, "dec.8x8_in0": 4, "dec.8x8_block0": 4, "dec.8x8_block1": 4}, n.Heads)
	assert.Len(t, m.Classes, 10)
	assert.False(t, m.NullClass)

	latent := fixture.Model(t, "edm2-tiny-latent.pkl")
	assert.Empty(t, latent.Classes)
	assert.InDeltaSlice(t, edm2.LatentEncoding().Scale, latent.Encoding.Scale, 1e-7)
	assert.InDeltaSlice(t, edm2.LatentEncoding().Bias, latent.Encoding.Bias, 1e-7)
}

func TestImportsSurviveOurOwnFormat(t *testing.T) {
	for _, file := range []string{"edm2-tiny.pkl", "edm2-tiny-latent.pkl", "sit-tiny.pt"} {
		m, path := fixture.Model(t, file), filepath.Join(t.TempDir(), "m.safetensors")
		require.NoError(t, m.Save(path))
		again, err := load.Open(path)
		require.NoError(t, err)
		assert.Equal(t, m.Description, again.Description)
		assert.Equal(t, digest(t, m), digest(t, again))
		again.Close()
	}
}

func TestOtherShapesAreWorkedOut(t *testing.T) {
	g := model.Geometry{Height: 24, Width: 24, Channels: 5}
	for _, tc := range []struct {
		network model.Network
		path    model.Path
		notes   int
	}{
		{edm2.Size{Width: 64, Blocks: 2, HeadWidth: 64}.For(g), edm2.Path(), 0},
		{sit.Network{Width: 128, Depth: 11, Heads: 2, Hidden: 96, Patch: 4, LearnSigma: true}, sit.Path(), 1},
		{sit.Network{Width: 1152, Depth: 1, Heads: 16, Hidden: 8, Patch: 3}, sit.Path(), 0},
	} {
		m, err := model.New(tc.network, model.Description{Geometry: g, Classes: model.Numbered(7), Encoding: model.Pixels(), Path: tc.path}, 0)
		require.NoError(t, err)
		notes := 0
		got, err := load.Options{Note: func(string) { notes++ }}.Open(t.Context(), bare(t, m, func(tensors) {}))
		require.NoError(t, err)
		assert.Equal(t, tc.network, got.Network)
		assert.Equal(t, g, got.Geometry)
		assert.Equal(t, m.Classes, got.Classes)
		assert.Equal(t, tc.notes, notes)
		got.Close()
	}
}

func TestHalfPrecisionFiles(t *testing.T) {
	m := fixture.Model(t, "sit-tiny.pt")
	for dtype, tc := range map[tensorfile.DType]struct {
		round func(float32) uint16
		bound float64
	}{
		tensorfile.F16:  {func(x float32) uint16 { return float16.Fromfloat32(x).Bits() }, 0x1p-11},
		tensorfile.BF16: {func(x float32) uint16 { return uint16(math.Float32bits(x) >> 16) }, 0x1p-7},
	} {
		got, err := load.Options{Heads: 2}.Open(t.Context(), bare(t, m, func(ts tensors) {
			for name, tensor := range ts {
				values, err := m.Weight(name)
				require.NoError(t, err)
				var raw []byte
				for _, x := range values {
					raw = binary.LittleEndian.AppendUint16(raw, tc.round(x))
				}
				ts[name] = tensorfile.Raw(dtype, tensor.Shape, raw)
			}
		}))
		require.NoError(t, err)
		want, _ := m.Weight("pos_embed")
		values, err := got.Weight("pos_embed")
		require.NoError(t, err)
		fixture.Near(t, dtype.String(), want, values, tc.bound)
		got.Close()
	}
}

func TestImportIsStrict(t *testing.T) {
	_, err := load.Open(fixture.Path("sit-tiny.pt"))
	assert.ErrorContains(t, err, "give --heads")
	_, err = load.Options{Heads: 5}.Open(t.Context(), fixture.Path("sit-tiny.pt"))
	assert.ErrorContains(t, err, "does not divide into 5 heads")
	_, err = load.Open(fixture.Path("formats/tensors-zip.pt"))
	assert.ErrorIs(t, err, load.ErrForeign)

	for _, file := range []string{"edm2-tiny-latent.pkl", "sit-tiny.pt"} {
		m := fixture.Model(t, file)
		refusal := func(change func(tensors)) error {
			_, err := load.Options{Heads: 2}.Open(t.Context(), bare(t, m, change))
			return err
		}
		for _, p := range m.Params() {
			assert.ErrorContains(t, refusal(func(ts tensors) { delete(ts, p.Name) }), p.Name)
		}
		last := m.Params()[len(m.Params())-1].Name
		assert.ErrorContains(t, refusal(func(ts tensors) { ts["spare"] = ts[last] }), `"spare" is not part`)
		assert.ErrorContains(t, refusal(func(ts tensors) { ts[last] = ts[m.Params()[0].Name] }), last+" is [")
	}
}

func TestASnapshotsSettingsAreNeverGuessed(t *testing.T) {
	good, err := os.ReadFile(fixture.Path("edm2-tiny-latent.pkl"))
	require.NoError(t, err)
	pickled := func(x float64) string { return string(binary.BigEndian.AppendUint64([]byte("G"), math.Float64bits(x))) }
	for want, change := range map[string][2]string{
		"sigma_data is missing":                   {"sigma_data", "sigma_date"},
		"blocks differ in":                        {pickled(0.3), pickled(0.1)},
		"res_balance is missing, or not a number": {pickled(0.3), pickled(math.NaN())},
	} {
		path := filepath.Join(t.TempDir(), "m.pkl")
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(good), change[0], change[1], 1)), 0o600))
		_, err := load.Open(path)
		assert.ErrorContains(t, err, want)
	}
}

func TestVAEFolders(t *testing.T) {
	original, err := load.VAE(fixture.Path("vae-tiny"))
	require.NoError(t, err)
	defer original.Close()

	dir, renamed := t.TempDir(), tensors{}
	newNames := strings.NewReplacer("query", "to_q", "key", "to_k", "value", "to_v", "proj_attn", "to_out.0")
	for _, p := range original.Params() {
		renamed[newNames.Replace(p.Name)] = tensorfile.Floats(p.Shape, func() ([]float32, error) { return original.Weight(p.Name) })
	}
	require.NoError(t, tensorfile.Write(filepath.Join(dir, "diffusion_pytorch_model.safetensors"), renamed, nil))
	_, err = load.VAE(dir)
	assert.ErrorContains(t, err, "config.json")

	config, err := os.ReadFile(fixture.Path("vae-tiny/config.json"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	v, err := load.VAE(dir)
	require.NoError(t, err)
	defer v.Close()
	const name = "decoder.mid_block.attentions.0.key.weight"
	want, _ := original.Weight(name)
	got, err := v.Weight(name)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestNewClassesKeepTheOtherWeights(t *testing.T) {
	m := fixture.Model(t, "sit-tiny.pt")
	tuned, err := m.WithClasses([]string{"cat", "dog"}, 0)
	require.NoError(t, err)
	table, err := tuned.Weight("y_embedder.embedding_table.weight")
	require.NoError(t, err)
	assert.Len(t, table, 3*48)
	want, _ := m.Weight("blocks.1.attn.qkv.weight")
	got, err := tuned.Weight("blocks.1.attn.qkv.weight")
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func FuzzOpen(f *testing.F) {
	seed, err := os.ReadFile(fixture.Path("edm2-tiny-latent.pkl"))
	require.NoError(f, err)
	f.Add(seed)
	f.Add(seed[:len(seed)/2])
	f.Fuzz(func(t *testing.T, contents []byte) {
		path := filepath.Join(t.TempDir(), "m")
		require.NoError(t, os.WriteFile(path, contents, 0o600))
		if m, err := load.Open(path); err != nil {
			assert.Contains(t, err.Error(), path)
		} else {
			assert.Positive(t, m.Size())
			m.Close()
		}
	})
}
