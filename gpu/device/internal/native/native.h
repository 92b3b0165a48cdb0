// The C interface of the Rust library in src. Its structs mirror those of src/abi.rs.
//
// Every object is an opaque handle, freed by rmf_release. A call reports through its last
// argument, and whatever it returns means nothing unless the status is RMF_OK. No pointer
// is kept after a call returns.

#include <stddef.h>
#include <stdint.h>

typedef struct RmfObject *RmfHandle;

enum { RMF_OK, RMF_FAILED, RMF_OUT_OF_MEMORY, RMF_LOST };

typedef struct { uint32_t status; char message[2048]; } RmfOutcome;
typedef struct { const uint8_t *data; size_t size; } RmfBytes;

// kind counts from 0: discrete, integrated, virtual or unknown, software.
typedef struct { char name[256], backend[16]; uint32_t kind, vendor; } RmfIdentity;

typedef struct {
	uint64_t binding_bytes;
	uint32_t bindings, workgroup_bytes, invocations, min_subgroup, max_subgroup;
	bool f16, subgroups, timestamps, matrices;
} RmfLimits;

// A cooperative multiplication of f16 matrices m×k and k×n, summed in f32.
typedef struct { uint32_t m, n, k; } RmfMatrixShape;

// What wgpu adds to a shader for safety.
typedef struct { bool bounds, loops, division, zeroing; } RmfChecks;

typedef struct { RmfHandle buffer; uint64_t offset, size; } RmfRange;
typedef struct { uint32_t x, y, z; } RmfGrid;

// These two fill at most capacity entries, and return how many.
size_t rmf_adapters(RmfHandle *adapters, size_t capacity, RmfOutcome *);
size_t rmf_matrix_shapes(RmfHandle adapter, RmfMatrixShape *shapes, size_t capacity, RmfOutcome *);

void rmf_identify(RmfHandle adapter, RmfIdentity *, RmfOutcome *);
void rmf_limits(RmfHandle adapter_or_device, RmfLimits *, RmfOutcome *);
RmfHandle rmf_open(RmfHandle adapter, const RmfLimits *, RmfOutcome *);

RmfHandle rmf_buffer(RmfHandle device, uint64_t size, RmfOutcome *);
void rmf_write(RmfHandle device, RmfHandle buffer, uint64_t offset, RmfBytes data, RmfOutcome *);
RmfHandle rmf_pipeline(RmfHandle device, RmfBytes name, RmfBytes source, const bool *writable, size_t count, RmfChecks, RmfOutcome *);
RmfHandle rmf_launch(RmfHandle device, RmfHandle pipeline, const RmfRange *ranges, size_t count, RmfGrid, RmfOutcome *);

// These three each make one submission. The last two return a reading: of two timestamps,
// in ticks of *tick nanoseconds, and of the range.
void rmf_submit(RmfHandle device, const RmfHandle *launches, size_t count, RmfOutcome *);
RmfHandle rmf_time(RmfHandle device, const RmfHandle *launches, size_t count, float *tick, RmfOutcome *);
RmfHandle rmf_read(RmfHandle device, RmfRange, RmfOutcome *);

// rmf_poll returns the submissions that are done, and rmf_take whether it has filled dst.
uint64_t rmf_poll(RmfHandle device, RmfOutcome *);
bool rmf_take(RmfHandle reading, uint8_t *dst, size_t size, RmfOutcome *);

// rmf_destroy frees a device's memory whatever objects remain, and so loses the device.
void rmf_destroy(RmfHandle device, RmfOutcome *);
void rmf_release(RmfHandle, RmfOutcome *);
