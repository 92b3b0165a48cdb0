package main

import (
	"encoding/json"
	"image"
	"image/color"
	"image/jpeg"
	"io"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/image/draw"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/train/eval"
	"github.com/remeanflow/remeanflow/train/report"
)

const markup = "<b onclick=x>&red"

// writePictures makes a red and a blue class, of mixed sizes and formats.
func writePictures(t *testing.T, dir string, each int) {
	t.Helper()
	for i := range 2 * each {
		img, level := image.NewRGBA(image.Rect(0, 0, 20+i, 30)), uint8(200+i)
		class, colour := markup, color.RGBA{level, 20, 20, 255}
		if i >= each {
			class, colour = "blue", color.RGBA{20, 20, level, 255}
		}
		draw.Draw(img, img.Rect, image.NewUniform(colour), image.Point{}, draw.Src)
		path := filepath.Join(dir, class, strconv.Itoa(i))
		if i%2 == 0 {
			require.NoError(t, picture.Save(path+".png", img))
		} else {
			require.NoError(t, disk.Write(path+".JPG", func(w io.Writer) error { return jpeg.Encode(w, img, nil) }))
		}
	}
}

func scores(t *testing.T, line string) (r eval.Result) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "eval --json "+line)), &r))
	return r
}

func TestFromPicturesToAScoredStudent(t *testing.T) {
	t.Chdir(t.TempDir())
	writePictures(t, "pics", 8)
	succeed(t, "run --recipe small --data pics --size 4 --flip --out run --set network.arch=mlp --set network.width=32"+
		" --set network.depth=1 --set pretrain.steps=300 --set distill.steps=200 --set pretrain.batch=16 --set distill.batch=16 --set couple.count=256")

	logged, err := report.ReadScores("run")
	require.NoError(t, err)
	require.Len(t, logged, 5, "the teacher, and 1 and 2 steps twice")
	assert.Less(t, logged[3].Distance, 5.0, "the classes are 60 apart")
	assert.FileExists(t, "run/student.best.safetensors")
	page := string(read(t, "run/report.html"))
	assert.Contains(t, page, "&lt;b onclick=x&gt;&amp;red")
	assert.NotContains(t, page, markup)
	assert.Regexp(t, `(?s)student after 200 steps.*Distance within a pair.*256 synthetic pairs`, page)

	r := scores(t, "--model run --count 64 --reference pics --neighbours near.png")
	assert.Nil(t, r.FID)
	assert.InDelta(t, logged[3].Distance, *r.PixelDistance, 1e-6)
	assert.Equal(t, 1.0, *r.Agreement)
	assert.Equal(t, image.Pt(8*66+2, 12*66+2), pictureSize(t, "near.png"))
	for _, out := range []string{"x.npz", "x"} {
		succeed(t, "sample --model run --count 64 --out "+out)
		assert.Equal(t, r.PixelDistance, scores(t, "--reference pics --samples "+out).PixelDistance, out)
	}
	succeed(t, "sample --model run --class Blue --count 1 --out blue.npy")
	_, planes := array(t, read(t, "blue.npy"))
	assert.Greater(t, planes[32], planes[0]+1)
}
