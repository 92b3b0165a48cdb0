package device

import (
	"io/fs"
	"os"
)

// hostFiles holds /dev, /proc and /sys.
func hostFiles() fs.FS { return os.DirFS("/") }
