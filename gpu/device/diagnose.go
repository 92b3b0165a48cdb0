package device

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// A machine is what is known about a Linux host apart from Vulkan. Tests make up others.
type machine struct {
	root     fs.FS
	env      func(string) (string, bool)
	loadable func(library string) bool
}

func thisMachine() machine { return machine{hostFiles(), os.LookupEnv, loadable} }

func (m machine) glob(pattern string) []string {
	names, _ := fs.Glob(m.root, pattern) // the patterns are valid
	return names
}

// usableNVIDIA counts the cards that this process may open. Schedulers bar the rest.
func (m machine) usableNVIDIA() (count int) {
	for _, name := range m.glob("dev/nvidia[0-9]*") {
		if f, err := m.root.Open(name); err == nil {
			count++
			_ = f.Close()
		}
	}
	return count
}

// gpuFile returns a device file that belongs to a GPU, or "". Virtual machines have render
// nodes for display adapters that cannot compute, so those count only if NVIDIA, AMD or
// Intel made them.
func (m machine) gpuFile() string {
	if files := m.glob("dev/nvidia[0-9]*"); len(files) > 0 {
		return "/" + files[0]
	}
	for _, node := range m.glob("dev/dri/renderD*") {
		vendor, _ := fs.ReadFile(m.root, "sys/class/drm/"+path.Base(node)+"/device/vendor")
		if slices.Contains([]string{"0x10de", "0x1002", "0x8086"}, strings.TrimSpace(string(vendor))) {
			return "/" + node
		}
	}
	return ""
}

// nvidiaLibrary is the one that holds NVIDIA's Vulkan driver, or "". The first needs no X11.
func (m machine) nvidiaLibrary() string {
	for _, library := range []string{"libEGL_nvidia.so.0", "libGLX_nvidia.so.0"} {
		if m.loadable(library) {
			return library
		}
	}
	return ""
}

// chosenDrivers is the variable by which the user has picked Vulkan's drivers, or "".
func (m machine) chosenDrivers() string {
	for _, name := range []string{"VK_DRIVER_FILES", "VK_ICD_FILENAMES"} {
		if value, _ := m.env(name); value != "" {
			return name
		}
	}
	return ""
}

// diagnose says why Vulkan shows no GPU, and how to mend that. It is nil if there is none to show.
func (m machine) diagnose() error {
	file := m.gpuFile()
	if file == "" {
		return nil
	}
	capabilities, contained := m.env("NVIDIA_DRIVER_CAPABILITIES")
	contained = contained || len(m.glob(".dockerenv"))+len(m.glob("run/.containerenv"))+len(m.glob(".singularity.d")) > 0
	var reason string
	switch {
	case !m.loadable("libvulkan.so.1"):
		reason = "there is no Vulkan loader; install libvulkan1, or run under scripts/with-vulkan"
	case m.chosenDrivers() != "":
		reason = m.chosenDrivers() + " names no manifest of a driver for it; unset that"
	case !strings.Contains(file, "nvidia"):
		reason = "install its driver (mesa-vulkan-drivers), and join the group that owns that file"
	case m.usableNVIDIA() == 0:
		reason = "this process may not open it; ask the scheduler for a GPU"
	case len(m.glob("proc/driver/nvidia/capabilities/gpu*/mig/gi*")) > 0:
		reason = "it is in MIG mode, which offers no Vulkan; ask for a whole GPU"
	case m.nvidiaLibrary() == "" && contained && !strings.Contains(capabilities, "graphics") && capabilities != "all":
		reason = "this container lacks the graphics capability; start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics"
	case m.nvidiaLibrary() == "":
		reason = "NVIDIA's driver is installed without its graphics libraries; install the libnvidia-gl package of its version"
	case !m.loadable("libEGL.so.1"):
		reason = "NVIDIA's driver needs libEGL; install libegl1"
	default:
		reason = "NVIDIA's driver refuses to start; check that its libraries are of the version that nvidia-smi shows, and run with VK_LOADER_DEBUG=error"
	}
	return fmt.Errorf("this machine has a GPU (%s) that Vulkan cannot reach: %s; or pass --device cpu", file, reason)
}

// supplyManifests points Vulkan and EGL at a driver's library, for this process. Containers
// often have NVIDIA's library without the two small files that announce it.
func supplyManifests(library string) (undo func(), err error) {
	dir, err := disk.Cache("drivers")
	if err != nil {
		return nil, err
	}
	var supplied []string
	for variable, entry := range map[string]string{
		"VK_ICD_FILENAMES":               fmt.Sprintf(`"library_path": %q, "api_version": "1.3.0"`, library),
		"__EGL_VENDOR_LIBRARY_FILENAMES": `"library_path": "libEGL_nvidia.so.0"`,
	} {
		if manifest := filepath.Join(dir, variable+".json"); os.Getenv(variable) == "" {
			text := `{"file_format_version": "1.0.0", "ICD": {` + entry + "}}\n"
			err = errors.Join(err, disk.WriteBytes(manifest, []byte(text)), os.Setenv(variable, manifest))
			supplied = append(supplied, variable)
		}
	}
	return func() {
		for _, variable := range supplied {
			_ = os.Unsetenv(variable)
		}
	}, err
}
