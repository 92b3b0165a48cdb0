package device

// WebGPU tells neither which card a device is nor its memory, so this asks the Vulkan
// loader. The structs are the parts of vulkan_core.h that it needs.

/*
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
typedef struct { char name[256]; uint8_t uuid[16]; uint32_t address[4]; uint64_t heap; } Card;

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
	if (!describe || create(&info, NULL, &instance) != 0) {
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
		for (uint32_t h = 0; h < memory.heap_count; h++) {
			int device_local = memory.heaps[h].flags & 1;
			if (device_local && memory.heaps[h].size > cards[i].heap) cards[i].heap = memory.heaps[h].size;
		}
	}
	destroy(instance, NULL);
	dlclose(loader);
	return count;
}

static int loadable(const char *name) { return dlopen(name, RTLD_LAZY) != NULL; }
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// cards lists the devices in the loader's order, which is also wgpu's.
func cards() (all []Info) {
	found := make([]C.Card, 64)
	for _, c := range found[:C.list_cards(&found[0], C.uint32_t(len(found)))] {
		id, name := (*[16]byte)(unsafe.Pointer(&c.uuid)), (*C.char)(unsafe.Pointer(&c.name))
		all = append(all, Info{
			Name: C.GoString(name), Memory: int(c.heap),
			UUID: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
			Bus:  fmt.Sprintf("%04x:%02x:%02x.%x", c.address[0], c.address[1], c.address[2], c.address[3]),
		})
	}
	return all
}

// loadable reports whether a shared library, and all that it needs, can be found.
func loadable(library string) bool {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	return C.loadable(name) != 0
}
