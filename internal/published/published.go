// Package published fetches well-known models and statistics by name, into the cache.
package published

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// MirrorVariable names the environment variable with the address of a server that has the
// files, laid out as in the cache's downloads folder.
const MirrorVariable = "REMEANFLOW_MIRROR"

// Inception is the name of FID's network.
const Inception = "inception"

// An item is a file, or a folder of them. Their makers publish no checksums, so a download
// is checked by its length here, and by its contents when it is opened.
type item struct {
	name    string   // in the cache
	urls    []string // of a folder's files, or of the one file
	licence string
}

var edm2Name = regexp.MustCompile(`^edm2-img(64|512)-(xs|s|m|l|xl|xxl)(-uncond)?-\d{7}-0\.\d{3}$`)

func find(name string) (item, bool) {
	const (
		edm2        = "https://nvlabs-fi-cdn.nvidia.com/edm2/"
		edm2Licence = "CC BY-NC-SA 4.0, which forbids commercial use; by NVIDIA"
		vae         = "https://huggingface.co/stabilityai/sd-vae-ft-mse/resolve/main/"
		adm         = "https://openaipublic.blob.core.windows.net/diffusion/jul-2021/ref_batches/imagenet/"
	)
	switch stem := strings.TrimSuffix(strings.TrimSuffix(name, ".pkl"), ".pt"); {
	case edm2Name.MatchString(stem):
		return item{stem + ".pkl", []string{edm2 + "posthoc-reconstructions/" + stem + ".pkl"}, edm2Licence}, true
	case stem == "SiT-XL-2-256x256":
		return item{
			stem + ".pt", []string{"https://www.dl.dropboxusercontent.com/scl/fi/as9oeomcbub47de5g4be0/SiT-XL-2-256.pt?rlkey=uxzxmpicu46coq3msb17b9ofa&dl=0"},
			"MIT, as the SiT repository states; trained on ImageNet, which has terms of its own",
		}, true
	case name == "sd-vae-ft-mse":
		return item{name, []string{vae + "config.json", vae + "diffusion_pytorch_model.safetensors"}, "MIT; by Stability AI"}, true
	case name == Inception:
		const file = "pt_inception-2015-12-05-6726825d.pth"
		return item{file, []string{"https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/" + file}, "Apache 2.0; by Google, converted for pytorch-fid"}, true
	case name == "adm-imagenet64" || name == "adm-imagenet256":
		side := strings.TrimPrefix(name, "adm-imagenet")
		file := "VIRTUAL_imagenet" + side + "_labeled.npz"
		return item{file, []string{adm + side + "/" + file}, "ImageNet's terms, for non-commercial research; by OpenAI"}, true
	case name == "edm2-imagenet512":
		return item{"img512.pkl", []string{edm2 + "dataset-refs/img512.pkl"}, edm2Licence}, true
	}
	return item{}, false
}

// Named reports whether a name is that of something published.
func Named(name string) bool {
	_, ok := find(name)
	return ok
}

// Cached reports whether a named thing has been downloaded.
func Cached(name string) bool {
	it, _ := find(name)
	path, err := disk.Cache("downloads", it.name)
	return it.name != "" && err == nil && disk.Exists(path)
}

// A Fetcher downloads.
type Fetcher struct {
	Note     func(string)            // told of the source and the licence; may be nil
	Progress func(done, total int64) // in bytes, of which a total of 0 is unknown; may be nil
}

// Path returns its argument, unless that names something published and is not a file. It
// then returns the path in the cache, after downloading what is not there yet.
func (f Fetcher) Path(ctx context.Context, name string) (string, error) {
	it, ok := find(name)
	if !ok || disk.Exists(name) {
		return name, nil
	}
	root, err := disk.Cache("downloads")
	if err != nil {
		return "", err
	}
	for _, url := range it.urls {
		file := it.name
		if len(it.urls) > 1 {
			file += url[strings.LastIndex(url, "/"):]
		}
		if mirror := os.Getenv(MirrorVariable); mirror != "" {
			url = strings.TrimSuffix(mirror, "/") + "/" + file
		}
		path := filepath.Join(root, file)
		if err := f.download(ctx, url, path, it.licence); err != nil {
			return "", cmp.Or(context.Cause(ctx), fmt.Errorf("download %s: %w; the same command resumes it, or fetch %s elsewhere and save it as %s", name, err, url, path))
		}
	}
	return filepath.Join(root, it.name), nil
}

func (f Fetcher) note(format string, args ...any) {
	if f.Note != nil {
		f.Note(fmt.Sprintf(format, args...))
	}
}
