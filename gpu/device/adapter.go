package device

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// Kind is the sort of processor behind an adapter, the most capable first.
type Kind = binding.Kind

// The kinds of adapter.
const (
	Discrete   = binding.Discrete
	Integrated = binding.Integrated
	Virtual    = binding.Virtual
	Software   = binding.Software
)

// Info describes an adapter.
type Info struct {
	Name    string // such as "NVIDIA A100-SXM4-80GB"
	Backend string // vulkan, metal or d3d12
	Kind    Kind
	// TensorCores tells whether the hardware has them, even if this build cannot use them.
	// Linux's driver is asked; elsewhere it goes by the name.
	TensorCores bool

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

// adapterSet holds the machine's adapters.
type adapterSet struct {
	adapters []binding.Adapter // all of them
	infos    []Info            // those that may be used
	places   []int             // of those, among all
	// unreachable is why there is no GPU among them, although the machine has one.
	unreachable error
}

// enumerate returns a set to release, even with an error.
func enumerate() (s adapterSet, err error) {
	m := thisMachine()
	s, all, err := list()
	hasGPU := func() bool { return len(all) > 0 && all[0].Kind != Software }
	if !hasGPU() && m.usableNVIDIA() > 0 && m.chosenDrivers() == "" && m.nvidiaLibrary() != "" {
		if undo, _ := supplyManifests(m.nvidiaLibrary()); undo != nil { // if it fails, there is a diagnosis
			s.release()
			if s, all, err = list(); !hasGPU() {
				undo()
				s.release()
				s, all, err = list()
			}
		}
	}
	if err != nil {
		return s, fmt.Errorf("list the adapters: %w", err)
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

func list() (s adapterSet, all []Info, err error) {
	// Mesa's device-select layer looks for a desktop session, and complains
	// on standard error when a server has none.
	setDefaultEnv("NODEVICE_SELECT", "1")
	setDefaultEnv("MESA_VK_IGNORE_CONFORMANCE_WARNING", "1")

	s.adapters, err = allAdapters()
	slices.SortStableFunc(s.adapters, func(a, b binding.Adapter) int { return int(a.Identity().Kind - b.Identity().Kind) })
	for _, a := range s.adapters {
		id := a.Identity()
		all = append(all, Info{Name: id.Name, Backend: id.Backend, Kind: id.Kind, TensorCores: namedForTensorCores(id.Name), vendor: id.Vendor})
	}
	return s, all, err
}

// namedForTensorCores recognises the commonest GPUs of laptops that have them.
func namedForTensorCores(name string) bool {
	return strings.HasPrefix(name, "Apple M") || strings.Contains(name, " RTX ")
}

func (s adapterSet) release() {
	for _, a := range s.adapters {
		a.Release()
	}
}

func setDefaultEnv(key, value string) {
	if _, set := os.LookupEnv(key); !set {
		_ = os.Setenv(key, value) // fails only for a malformed key
	}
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
