package device

// WebGPU does not tell a device's memory size, so this asks the Vulkan loader.
// The structs are the parts of vulkan_core.h that it needs.

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { uint32_t versions_and_ids[5]; char name[256]; uint64_t rest[128]; } Properties;
typedef struct {
	uint32_t type_count, types[32][2], heap_count;
	struct { uint64_t size; uint32_t flags; } heaps[16];
} Memory;

static uint64_t local_heap(const char *name) {
	void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_NOLOAD);
	if (!loader) return 0;
	int (*create)(const void *, const void *, void **) = dlsym(loader, "vkCreateInstance");
	int (*enumerate)(void *, uint32_t *, void **) = dlsym(loader, "vkEnumeratePhysicalDevices");
	void (*describe)(void *, Properties *) = dlsym(loader, "vkGetPhysicalDeviceProperties");
	void (*measure)(void *, Memory *) = dlsym(loader, "vkGetPhysicalDeviceMemoryProperties");
	void (*destroy)(void *, const void *) = dlsym(loader, "vkDestroyInstance");

	const uint64_t info[8] = {1}; // VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, and no options
	void *instance, *devices[64];
	uint32_t count = 64;
	uint64_t largest = 0;
	if (create(info, NULL, &instance) == 0) {
		if (enumerate(instance, &count, devices) < 0) count = 0;
		for (uint32_t i = 0; i < count; i++) {
			Properties properties;
			Memory memory;
			describe(devices[i], &properties);
			measure(devices[i], &memory);
			for (uint32_t h = 0; h < memory.heap_count && strcmp(properties.name, name) == 0; h++) {
				int device_local = memory.heaps[h].flags & 1;
				if (device_local && memory.heaps[h].size > largest) largest = memory.heaps[h].size;
			}
		}
		destroy(instance, NULL);
	}
	dlclose(loader);
	return largest;
}
*/
import "C"

import "unsafe"

// localHeap is the bytes of an open adapter's own memory, or 0 if that is unknown.
func localHeap(info Info) uint64 {
	name := C.CString(info.Name)
	defer C.free(unsafe.Pointer(name))
	return uint64(C.local_heap(name))
}
