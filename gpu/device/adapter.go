package device

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cogentcore/webgpu/wgpu"
)

// Kind is the sort of processor behind an adapter, the most capable first.
type Kind int

// The kinds of adapter.
const (
	Discrete Kind = iota
	Integrated
	Virtual
	Software
)

func (k Kind) String() string {
	return [...]string{"discrete GPU", "integrated GPU", "virtual GPU", "software driver"}[k]
}

// Info describes an adapter.
type Info struct {
	Name    string // such as "NVIDIA A100-SXM4-80GB"
	Backend string // vulkan, metal or d3d12
	Kind    Kind
}

func (i Info) String() string {
	return fmt.Sprintf("%s (%s, %s)", i.Name, i.Kind, i.Backend)
}

// ErrNoDriver means that the machine offers no adapter at all.
var ErrNoDriver = errors.New("no Vulkan driver found: install your GPU's driver, or Mesa's " +
	"(apt-get install mesa-vulkan-drivers libvulkan1; without root, run under scripts/with-vulkan)")

// Adapters lists the machine's adapters, the most capable first. An adapter's
// place in the list is its number for [Open].
func Adapters() []Info {
	s := enumerate()
	defer s.release()
	return s.infos
}

// adapterSet holds an instance and its adapters, in the order of infos.
type adapterSet struct {
	instance *wgpu.Instance
	adapters []*wgpu.Adapter
	infos    []Info
}

func enumerate() adapterSet {
	// Mesa's device-select layer looks for a desktop session, and complains
	// on standard error when a server has none.
	setDefaultEnv("NODEVICE_SELECT", "1")
	setDefaultEnv("MESA_VK_IGNORE_CONFORMANCE_WARNING", "1")
	wgpu.SetLogLevel(wgpu.LogLevelError)

	s := adapterSet{instance: createInstance()}
	s.adapters = s.instance.EnumerateAdapters(nil)
	slices.SortStableFunc(s.adapters, func(a, b *wgpu.Adapter) int {
		return int(describe(a).Kind - describe(b).Kind)
	})
	for _, a := range s.adapters {
		s.infos = append(s.infos, describe(a))
	}
	return s
}

func (s adapterSet) release() {
	for _, a := range s.adapters {
		a.Release()
	}
	s.instance.Release()
}

func setDefaultEnv(key, value string) {
	if _, set := os.LookupEnv(key); !set {
		_ = os.Setenv(key, value) // fails only for a malformed key
	}
}

func describe(a *wgpu.Adapter) Info {
	raw := a.GetInfo()
	// The binding's Name holds the device id, and its DriverDescription the name.
	info := Info{
		Name:    raw.DriverDescription,
		Backend: raw.BackendType.String(),
		Kind:    Virtual,
	}
	switch raw.AdapterType {
	case wgpu.AdapterTypeDiscreteGPU:
		info.Kind = Discrete
	case wgpu.AdapterTypeIntegratedGPU:
		info.Kind = Integrated
	case wgpu.AdapterTypeCPU:
		info.Kind = Software
	}
	return info
}

// choose resolves a selector of [Open] to a place in infos. gpuFile names a
// device file which shows that the machine has a GPU, or is empty.
func choose(infos []Info, selector, gpuFile string) (int, error) {
	match := func(i Info) bool { return strings.Contains(strings.ToLower(i.Name), strings.ToLower(selector)) }
	switch selector {
	case "", "auto", "gpu":
		hasGPU := len(infos) > 0 && infos[0].Kind != Software
		if !hasGPU && gpuFile != "" {
			return 0, unreachableGPU(gpuFile)
		}
		match = func(Info) bool { return hasGPU || selector != "gpu" }
	case "cpu":
		match = func(i Info) bool { return i.Kind == Software }
	}
	if len(infos) == 0 {
		return 0, ErrNoDriver
	}
	n, err := strconv.Atoi(selector)
	if err != nil {
		n = slices.IndexFunc(infos, match)
	}
	if n < 0 || n >= len(infos) {
		names := make([]string, len(infos))
		for i, info := range infos {
			names[i] = fmt.Sprintf("%d: %s, a %s", i, info.Name, info.Kind)
		}
		return 0, fmt.Errorf("no device matches %q; this machine has %s", selector, strings.Join(names, "; "))
	}
	return n, nil
}

func unreachableGPU(file string) error {
	fix := "install its Vulkan driver (apt-get install mesa-vulkan-drivers libvulkan1) and join the render group"
	if strings.Contains(file, "nvidia") {
		fix = "install NVIDIA's Vulkan manifest, libvulkan1 and libegl1, turn MIG off, " +
			"and in a container add graphics to NVIDIA_DRIVER_CAPABILITIES"
	}
	return fmt.Errorf("this machine has a GPU (%s) that Vulkan cannot reach: %s; or pass --device cpu", file, fix)
}

// findGPUFile returns a Linux device file that belongs to a GPU, or "".
// Virtual machines have render nodes for display adapters that cannot compute,
// so those count only if NVIDIA, AMD or Intel made them.
func findGPUFile() string {
	if files, _ := filepath.Glob("/dev/nvidia[0-9]*"); len(files) > 0 {
		return files[0]
	}
	nodes, _ := filepath.Glob("/dev/dri/renderD*")
	for _, node := range nodes {
		vendor, _ := os.ReadFile("/sys/class/drm/" + filepath.Base(node) + "/device/vendor")
		if slices.Contains([]string{"0x10de", "0x1002", "0x8086"}, strings.TrimSpace(string(vendor))) {
			return node
		}
	}
	return ""
}
