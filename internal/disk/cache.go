package disk

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "REMEANFLOW_CACHE"

// Cache is a path in the folder for things that can be made or fetched again.
func Cache(parts ...string) (string, error) {
	root := os.Getenv(CacheVariable)
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("there is no cache folder (%w); set %s", err, CacheVariable)
		}
		root = filepath.Join(user, "remeanflow")
	}
	return filepath.Join(root, filepath.Join(parts...)), nil
}

// Remember writes a value for [Recall], in a form that is only for the cache.
func Remember[T any](path string, value T) error {
	return Write(path, func(w io.Writer) error { return gob.NewEncoder(w).Encode(value) })
}

// Recall reads what [Remember] wrote, if it is there and whole.
func Recall[T any](path string) (value T, ok bool) {
	f, err := os.Open(path)
	if err != nil {
		return value, false
	}
	defer f.Close()
	err = gob.NewDecoder(f).Decode(&value)
	return value, err == nil
}
