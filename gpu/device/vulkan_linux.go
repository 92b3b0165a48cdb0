package device

// WebGPU tells neither which card a device is nor its memory, and the portable binding does
// not know of tensor cores, so this asks the Vulkan loader. The structs are the parts of vulkan_core.h that it needs.

/*
#cgo CFLAGS: -std=gnu23
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { uint32_t type; void *next; uint32_t api, driver, vendor, id, kind; char name[256]; uint64_t rest[128]; } Properties;
typedef struct { uint32_t type; void *next; uint8_t uuid[16], rest[48]; } Ids;
typedef struct { uint32_t type; void *next; uint32_t address[4]; } Bus;
typedef struct {
	uint32_t type_count, types[32][2], heap_count;
	struct { uint64_t size; uint32_t flags; } heaps[16];
} Memory;
typedef struct { char name[256]; uint8_t uuid[16]; uint32_t address[4]; uint64_t heap; bool matrices; } Card;
typedef struct { char name[256]; uint32_t version; } Extension;
typedef struct { uint32_t type; void *next; uint32_t m, n, k, a, b, c, result, saturating, scope; } MatrixShape;

// has_matrices looks for the shapes that WGSL can name, of f16 summed in f32.
static bool has_matrices(void *loader, void *instance, void *device) {
	int (*list_extensions)(void *, const char *, uint32_t *, Extension *) = dlsym(loader, "vkEnumerateDeviceExtensionProperties");
	void *(*find)(void *, const char *) = dlsym(loader, "vkGetInstanceProcAddr");
	int (*list_shapes)(void *, uint32_t *, MatrixShape *) = find(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");

	uint32_t count = 1024;
	Extension *extensions = calloc(count, sizeof *extensions);
	bool offered = false;
	if (list_shapes && extensions && list_extensions(device, nullptr, &count, extensions) >= 0) {
		for (uint32_t i = 0; i < count; i++) offered |= strcmp(extensions[i].name, "VK_KHR_cooperative_matrix") == 0;
	}
	free(extensions);

	enum { f16, f32 }; // VkComponentTypeKHR
	MatrixShape shapes[count = 128];
	for (uint32_t i = 0; i < count; i++) shapes[i] = (MatrixShape){1000506001};
	if (!offered || list_shapes(device, &count, shapes) < 0) return false;
	for (auto s = shapes; s < shapes + count; s++) {
		if (s->a == f16 && s->b == f16 && s->c == f32 && s->m == s->n && s->n == s->k && (s->m == 8 || s->m == 16)) return true;
	}
	return false;
}

static int list_cards(Card *cards, uint32_t count) {
	void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_NOLOAD);
	if (!loader) return 0;
	int (*create)(const void *, const void *, void **) = dlsym(loader, "vkCreateInstance");
	int (*enumerate)(void *, uint32_t *, void **) = dlsym(loader, "vkEnumeratePhysicalDevices");
	void (*describe)(void *, Properties *) = dlsym(loader, "vkGetPhysicalDeviceProperties2");
	void (*measure)(void *, Memory *) = dlsym(loader, "vkGetPhysicalDeviceMemoryProperties");
	void (*destroy)(void *, const void *) = dlsym(loader, "vkDestroyInstance");

	const struct { uint32_t type; void *next, *name; uint32_t version; void *engine; uint32_t engine_version, api; } application = {.api = 1 << 22 | 1 << 12};
	const struct { uint32_t type; void *next; uint32_t flags; const void *application; uint64_t rest[4]; } info = {1, .application = &application};
	void *instance, *devices[count];
	if (!describe || create(&info, nullptr, &instance) != 0) {
		dlclose(loader);
		return 0;
	}
	if (enumerate(instance, &count, devices) < 0) count = 0;
	for (uint32_t i = 0; i < count; i++) {
		Bus bus = {1000212000}; // a driver that does not know it leaves it at zero
		Ids ids = {1000071004, &bus};
		Properties properties = {1000059001, &ids};
		Memory memory;
		describe(devices[i], &properties);
		measure(devices[i], &memory);
		memcpy(cards[i].name, properties.name, sizeof properties.name);
		memcpy(cards[i].uuid, ids.uuid, sizeof ids.uuid);
		memcpy(cards[i].address, bus.address, sizeof bus.address);
		cards[i].matrices = has_matrices(loader, instance, devices[i]);
		for (uint32_t h = 0; h < memory.heap_count; h++) {
			bool device_local = memory.heaps[h].flags & 1;
			if (device_local && memory.heaps[h].size > cards[i].heap) cards[i].heap = memory.heaps[h].size;
		}
	}
	destroy(instance, nullptr);
	dlclose(loader);
	return count;
}

static bool loadable(const char *name) { return dlopen(name, RTLD_LAZY) != nullptr; }
*/
import "C"

import (
	"fmt"
	"unsafe"
	"uuid"
)

// cards lists the devices in the loader's order, which is also wgpu's.
func cards() (all []Info) {
	found := make([]C.Card, 64)
	for _, c := range found[:C.list_cards(&found[0], C.uint32_t(len(found)))] {
		id, name := *(*uuid.UUID)(unsafe.Pointer(&c.uuid)), (*C.char)(unsafe.Pointer(&c.name))
		all = append(all, Info{
			Name: C.GoString(name), Memory: int(c.heap), TensorCores: bool(c.matrices),
			UUID: id.String(),
			Bus:  fmt.Sprintf("%04x:%02x:%02x.%x", c.address[0], c.address[1], c.address[2], c.address[3]),
		})
	}
	return all
}

// loadable reports whether a shared library, and all that it needs, can be found.
func loadable(library string) bool {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	return bool(C.loadable(name))
}
