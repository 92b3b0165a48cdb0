package eval

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/pickle"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/sample/score"
)

// Statistics are the published mean and covariance of a set's Inception features.
type Statistics struct {
	score.Gaussian
	// Resize is the convention of the program that writes such files.
	Resize inception.Resize
	// HasImages means that the file holds some of the images too, as ADM's do.
	HasImages bool
}

// readStatistics reads a file of pytorch-fid, ADM or EDM2. It returns nil for anything
// that may be images instead.
func readStatistics(path string) (s *Statistics, err error) {
	var mean, covariance []float64
	switch s = (&Statistics{Resize: inception.TensorFlow}); strings.ToLower(filepath.Ext(path)) {
	case ".pkl":
		mean, covariance, err = readPickled(path)
	case ".npz":
		archive, openErr := npy.OpenArchive(path)
		if openErr != nil {
			return nil, openErr
		}
		defer archive.Close()
		if !slices.Contains(archive.Names, "mu") {
			return nil, nil
		}
		if s.HasImages = slices.Contains(archive.Names, "arr_0"); !s.HasImages && !slices.Contains(archive.Names, "mu_s") {
			s.Resize = inception.PyTorch
		}
		if mean, err = archive.Float64s("mu"); err == nil {
			covariance, err = archive.Float64s("sigma")
		}
	default:
		return nil, nil
	}
	unfit := func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
	switch n := len(mean); {
	case err != nil:
		return nil, err
	case n == 0 || len(covariance) != n*n || slices.ContainsFunc(mean, unfit) || slices.ContainsFunc(covariance, unfit):
		return nil, fmt.Errorf("%s is damaged: its mu and sigma are not a finite mean and covariance", path)
	}
	s.Gaussian = score.Gaussian{Mean: mean, Covariance: mat.NewSymDense(len(mean), covariance)}
	return s, nil
}

func readPickled(path string) (mean, covariance []float64, err error) {
	file, err := pickle.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	mu, hasMu := file.Root.Get("fid").Get("mu").Tensor()
	sigma, hasSigma := file.Root.Get("fid").Get("sigma").Tensor()
	if !hasMu || !hasSigma {
		return nil, nil, fmt.Errorf("%s holds no FID statistics", path)
	}
	mean, meanErr := mu.Float64s()
	covariance, err = sigma.Float64s()
	if err = cmp.Or(meanErr, err); err != nil {
		err = fmt.Errorf("read %s: %w", path, err)
	}
	return mean, covariance, err
}
