package edm2

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/pickle"
	"github.com/remeanflow/remeanflow/model"
)

// Recognise reports whether tensors have EDM2's names.
func Recognise(t model.Tensors) bool {
	for name := range t.Shapes {
		if strings.HasPrefix(name, "unet.enc.") {
			return true
		}
	}
	return false
}

// Import works out the network from its tensors. A snapshot, the root of one of
// EDM2's pickles, gives the settings that shapes do not show; without one they
// are those of the published networks.
func Import(t model.Tensors, snapshot pickle.Value) (*model.Model, error) {
	// The learned log-variance serves only EDM2's own loss.
	t.Shapes = maps.Clone(t.Shapes)
	maps.DeleteFunc(t.Shapes, func(name string, _ gpu.Shape) bool { return strings.HasPrefix(name, "logvar_") })

	n, side, err := layout(t)
	if err != nil {
		return nil, err
	}
	d := model.Description{
		Geometry: model.Geometry{Height: side, Width: side, Channels: t.Dim("unet.out_conv.weight", 0)},
		Classes:  model.Numbered(t.Dim("unet.emb_label.weight", 1)), Encoding: model.Pixels(), Path: Path(),
	}
	if snapshot.Exists() {
		if err := n.adopt(snapshot.Get("ema")); err != nil {
			return nil, err
		}
		if d.Encoding, err = encoding(snapshot.Get("encoder")); err != nil {
			return nil, err
		}
	} else if d.Geometry.Channels == 4 {
		d.Encoding = LatentEncoding()
	}
	m, err := model.New(n, d, 0)
	if err != nil {
		return nil, err
	}
	return m, m.Use(t)
}

// layout reads the sizes from the tensors' names and shapes. It counts generously,
// so that a missing tensor is named rather than taken for a smaller network.
func layout(t model.Tensors) (n Network, side int, err error) {
	n = defaults()
	n.Embedding, n.Features = t.Dim(timeWeight, 0), t.Dim(timeWeight, 1)
	widths := map[int]int{} // by side
	for name := range t.Shapes {
		var size, block int
		if _, err := fmt.Sscanf(name, "unet.dec.%dx%d_block%d.", &size, &size, &block); err == nil {
			side, n.Blocks = max(side, size), max(n.Blocks, block)
			if strings.HasSuffix(name, ".conv_res1.weight") {
				widths[size] = max(widths[size], t.Dim(name, 0))
			}
		}
		if block, ok := strings.CutSuffix(strings.TrimPrefix(name, "unet."), ".attn_proj.weight"); ok {
			n.Heads[block] = max(t.Dim(name, 0)/64, 1)
		}
	}
	for size := side; size > 0 && widths[size] > 0; size /= 2 {
		n.Widths = append(n.Widths, widths[size])
	}
	if len(n.Widths) == 0 {
		err = errors.New("it has no blocks of an EDM2 decoder")
	}
	return n, side, cmp.Or(t.Need(2, timeWeight), t.Need(4, "unet.out_conv.weight"), err)
}

// adopt takes the settings that a pickled network carries.
func (n *Network) adopt(root pickle.Value) (err error) {
	// Each block has its own copy of the blocks' settings, and they must agree.
	taken := map[string]float64{}
	number := func(from pickle.Value, key string, into *float64) {
		x, ok := from.Get(key).Float()
		if key == "clip_act" && !from.Get(key).Exists() {
			x, ok = math.MaxFloat32, true
		}
		if before, seen := taken[key]; !ok || math.IsNaN(x) {
			err = cmp.Or(err, fmt.Errorf("its setting %s is missing, or not a number", key))
		} else if seen && before != x {
			err = cmp.Or(err, fmt.Errorf("its blocks differ in %s (%v and %v), which is not supported", key, before, x))
		}
		taken[key], *into = x, x
	}
	unet := root.Get("_modules").Get("unet")
	number(root, "sigma_data", &n.SigmaData)
	number(unet, "label_balance", &n.Balances.Label)
	number(unet, "concat_balance", &n.Balances.Skip)

	clear(n.Heads)
	for _, half := range []string{encoder, decoder} {
		blocks := unet.Get("_modules").Get(half).Get("_modules")
		for _, name := range blocks.Keys() {
			block := blocks.Get(name)
			if block.Class() != "Block" {
				continue
			}
			if heads, _ := block.Get("num_heads").Int(); heads > 0 {
				n.Heads[half+"."+name] = heads
			}
			number(block, "clip_act", &n.Clip)
			number(block, "res_balance", &n.Balances.Residual)
			number(block, "attn_balance", &n.Balances.Attention)
			number(block, "dropout", &n.Dropout)
			if taps := block.Get("resample_filter").Items(); len(taps) > 0 && !isBox(taps) {
				return fmt.Errorf("%s resamples with a filter other than [1, 1], which is not supported", name)
			}
		}
	}
	return err
}

func isBox(taps []pickle.Value) bool {
	first, _ := taps[0].Float()
	last, _ := taps[len(taps)-1].Float()
	return len(taps) == 2 && first == last
}

func encoding(encoder pickle.Value) (model.Encoding, error) {
	switch class := encoder.Class(); class {
	case "", "StandardRGBEncoder":
		return model.Pixels(), nil
	case "StabilityVAEEncoder":
		var vectors [2][]float32
		for i, key := range []string{"scale", "bias"} {
			tensor, ok := encoder.Get(key).Tensor()
			if !ok {
				return model.Encoding{}, fmt.Errorf("its latent encoder has no %s", key)
			}
			var err error
			if vectors[i], err = tensor.Floats(); err != nil {
				return model.Encoding{}, err
			}
		}
		return model.Latents(vectors[0], vectors[1], true), nil
	default:
		return model.Encoding{}, fmt.Errorf("its encoder is of the unknown class %q", class)
	}
}
