// Package fashion embeds the first 5,000 training images of Fashion-MNIST, and
// the principal components of its test set.
//
// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando
// Research, under the MIT licence; see LICENSE in this folder.
package fashion

import (
	"embed"
	"encoding/gob"
	"hash/crc32"
	"io/fs"

	"github.com/remeanflow/remeanflow/sample/score"
)

// The generator reads the files of Debian's dataset-fashion-mnist.
//go:generate go run ./generate /usr/share/datasets/fashion-mnist

// The embedded files.
const (
	ImagesFile     = "train-images-idx3-ubyte.gz"
	LabelsFile     = "train-labels-idx1-ubyte.gz"
	ComponentsFile = "test-components.gob"
)

//go:embed *.gz *.gob
var files embed.FS

// Files holds the embedded files.
func Files() fs.FS { return files }

// Classes are the names of the labels.
func Classes() []string {
	return []string{"t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"}
}

// Begins reports whether pixels start as the training set or the test set does.
func Begins(pixels []byte) bool {
	sum := crc32.ChecksumIEEE(pixels[:min(len(pixels), 28*28)])
	return sum == 0xf270beb5 || sum == 0x52830860
}

// Components returns the first 64 principal components of the 10,000 test images.
func Components() (c score.Components, err error) {
	f, err := files.Open(ComponentsFile)
	if err != nil {
		return c, err
	}
	defer f.Close()
	err = gob.NewDecoder(f).Decode(&c)
	return c, err
}
