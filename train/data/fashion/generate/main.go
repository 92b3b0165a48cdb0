// Generate writes the files that package fashion embeds, into the current
// folder. Its argument is a folder with Fashion-MNIST's four IDX files.
package main

import (
	"encoding/gob"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/idx"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample/score"
)

const (
	images     = 5000
	components = 64
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FOLDER")
	}
	for _, name := range []string{"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"} {
		a := read(name)
		a.Data, a.Shape[0] = a.Data[:len(a.Data)/a.Shape[0]*images], images
		check(disk.Write(name, a.Write))
	}
	var moments score.Moments
	moments.Add(model.Values(read("t10k-images-idx3-ubyte.gz").Data), 28*28)
	g, err := moments.Gaussian()
	check(err)
	c, err := g.Components(components)
	check(err)
	check(disk.Write("test-components.gob", func(w io.Writer) error { return gob.NewEncoder(w).Encode(c) }))
}

func read(name string) idx.Array {
	f, err := os.Open(filepath.Join(os.Args[1], name))
	check(err)
	defer f.Close()
	a, err := idx.Read(f)
	check(err)
	return a
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
