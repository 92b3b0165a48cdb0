package device

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// madeUp is a machine with some files, libraries (lib…) and variables (NAME=value).
func madeUp(things ...string) machine {
	root, env := fstest.MapFS{}, map[string]string{}
	for _, thing := range things {
		if name, value, ok := strings.Cut(thing, "="); ok {
			env[name] = value
		} else {
			root[thing] = &fstest.MapFile{Data: []byte("0x1002\n")}
		}
	}
	return machine{
		root:     root,
		env:      func(name string) (string, bool) { value, ok := env[name]; return value, ok },
		loadable: func(library string) bool { return slices.Contains(things, library) },
	}
}

func TestDiagnoses(t *testing.T) {
	const gpu, loader = "dev/nvidia0 ", "dev/nvidia0 libvulkan.so.1 "
	for things, want := range map[string]string{
		gpu:                                  "install libvulkan1",
		loader:                               "libnvidia-gl",
		loader + ".dockerenv":                "NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics",
		loader + "libGLX_nvidia.so.0":        "install libegl1",
		loader + "VK_ICD_FILENAMES=lvp.json": "VK_ICD_FILENAMES names no manifest",
		loader + "proc/driver/nvidia/capabilities/gpu0/mig/gi1":                    "MIG mode",
		loader + "libEGL_nvidia.so.0 libEGL.so.1":                                  "refuses to start",
		"dev/dri/renderD128 sys/class/drm/renderD128/device/vendor libvulkan.so.1": "mesa-vulkan-drivers",
	} {
		assert.ErrorContains(t, madeUp(strings.Fields(things)...).diagnose(), want, things)
	}
	assert.NoError(t, madeUp("dev/dri/renderD128").diagnose(), "a virtual display is no GPU")
}

func server(second string) []Info {
	card := func(name, bus, uuid string) Info { return Info{Name: name, Bus: bus, UUID: uuid, vendor: 0x10de} }
	return []Info{
		card("A100", "0000:c1:00.0", "aa11"), card(second, "0000:07:00.0", "aa22"), card("A100", "0000:46:00.0", "bb33"),
		{Name: "llvmpipe", Kind: Software},
	}
}

func TestVisibleDevices(t *testing.T) {
	for list, want := range map[string][]int{"0": {1, 3}, "2, 0": {0, 1, 3}, "GPU-bb33,GPU-AA1": {2, 0, 3}, "": {3}, "1,-1,0": {2, 3}} {
		got, err := madeUp(visibleVariable + "=" + list).visible(server("A100"))
		require.NoError(t, err)
		assert.Equal(t, want, got, list)
	}
	all, err := madeUp().visible(server("A100"))
	require.NoError(t, err)
	assert.Equal(t, []int{0, 1, 2, 3}, all)
}

func TestAnUnsureMatchIsRefused(t *testing.T) {
	for things, want := range map[string]string{
		"3":        "sees 3 NVIDIA GPUs",
		"GPU-aa":   "2 of Vulkan's 3",
		"MIG-aa11": "MIG instance",
		"0":        "CUDA_DEVICE_ORDER",
		"0 CUDA_DEVICE_ORDER=PCI_BUS_ID dev/nvidia0 dev/nvidia1 dev/nvidia2 dev/nvidia3": "can use 4",
	} {
		_, err := madeUp(strings.Fields(visibleVariable + "=" + things)...).visible(server("T4"))
		assert.ErrorContains(t, err, want, things)
	}
}

func TestCardsAreMatchedOnlyWhereTheCountsAgree(t *testing.T) {
	infos := []Info{{Name: "A100"}, {Name: "A100"}, {Name: "T4"}}
	identify(infos, append(server("T4"), Info{Name: "T4"}))
	assert.Equal(t, []string{"aa11", "bb33", ""}, []string{infos[0].UUID, infos[1].UUID, infos[2].UUID})
}
