package device

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/gpu/device/internal/wgpu"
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

	// These are known only on Linux.
	UUID   string // as nvidia-smi shows it, without "GPU-"
	Bus    string // the PCI address
	Memory int    // in bytes

	vendor uint32
}

func (i Info) String() string {
	return fmt.Sprintf("%s (%s, %s)", i.Name, i.Kind, i.Backend)
}

// ErrNoDriver means that the machine offers no adapter at all.
var ErrNoDriver = errors.New("no Vulkan driver found: install your GPU's driver, or Mesa's " +
	"(apt-get install mesa-vulkan-drivers libvulkan1; without root, run under scripts/with-vulkan)")

// Adapters lists those that this process may use, the most capable first. An adapter's
// place in the list is its number for [Open].
func Adapters() ([]Info, error) {
	s, err := enumerate()
	s.release()
	return s.infos, err
}

// adapterSet holds an instance and its adapters.
type adapterSet struct {
	instance *wgpu.Instance
	adapters []*wgpu.Adapter // all of them
	infos    []Info          // those that may be used
	places   []int           // of those, among all
	// unreachable is why there is no GPU among them, although the machine has one.
	unreachable error
}

// enumerate returns a set to release, even with an error.
func enumerate() (s adapterSet, err error) {
	m := thisMachine()
	s, all := list()
	hasGPU := func() bool { return len(all) > 0 && all[0].Kind != Software }
	if !hasGPU() && m.usableNVIDIA() > 0 && m.chosenDrivers() == "" && m.nvidiaLibrary() != "" {
		if undo, _ := supplyManifests(m.nvidiaLibrary()); undo != nil { // if it fails, there is a diagnosis
			s.release()
			if s, all = list(); !hasGPU() {
				undo()
				s.release()
				s, all = list()
			}
		}
	}
	if hasGPU() {
		identify(all, cards())
	} else {
		s.unreachable = m.diagnose()
	}
	s.places, err = m.visible(all)
	for _, place := range s.places {
		s.infos = append(s.infos, all[place])
	}
	return s, err
}

func list() (s adapterSet, all []Info) {
	// Mesa's device-select layer looks for a desktop session, and complains
	// on standard error when a server has none.
	setDefaultEnv("NODEVICE_SELECT", "1")
	setDefaultEnv("MESA_VK_IGNORE_CONFORMANCE_WARNING", "1")

	s.instance = wgpu.CreateInstance()
	s.adapters = s.instance.EnumerateAdapters(nil)
	slices.SortStableFunc(s.adapters, func(a, b *wgpu.Adapter) int {
		return int(describe(a).Kind - describe(b).Kind)
	})
	for _, a := range s.adapters {
		all = append(all, describe(a))
	}
	return s, all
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
	raw := wgpu.Identify(a)
	info := Info{Name: raw.Name, Backend: raw.Backend, Kind: Virtual, vendor: raw.Vendor}
	switch raw.Type {
	case wgpu.DiscreteGPU:
		info.Kind = Discrete
	case wgpu.IntegratedGPU:
		info.Kind = Integrated
	case wgpu.CPU:
		info.Kind = Software
	}
	return info
}

// choose resolves a selector of [Open] to a place in infos. If the machine has a
// GPU that is not among them, unreachable says why.
func choose(infos []Info, selector string, unreachable error) (int, error) {
	match := func(i Info) bool { return strings.Contains(strings.ToLower(i.Name), strings.ToLower(selector)) }
	switch selector {
	case "", "auto", "gpu":
		hasGPU := len(infos) > 0 && infos[0].Kind != Software
		if !hasGPU && unreachable != nil {
			return 0, unreachable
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
