// The types and runtime functions for pitched memory, arrays and host registration.
#pragma once

enum DBGTEST_API(MemoryType) {
  DBGTEST_API(MemoryTypeUnregistered),
  DBGTEST_API(MemoryTypeHost),
  DBGTEST_API(MemoryTypeDevice),
  DBGTEST_API(MemoryTypeManaged)
};
enum DBGTEST_API(ChannelFormatKind) {
  DBGTEST_API(ChannelFormatKindSigned),
  DBGTEST_API(ChannelFormatKindUnsigned),
  DBGTEST_API(ChannelFormatKindFloat),
  DBGTEST_API(ChannelFormatKindNone)
};
enum : unsigned {
  DBGTEST_API(ArrayDefault) = 0,
  DBGTEST_API(ArrayLayered) = 1,
  DBGTEST_API(ArraySurfaceLoadStore) = 2,
  DBGTEST_API(ArrayCubemap) = 4,
  DBGTEST_API(ArrayTextureGather) = 8,
  DBGTEST_API(HostRegisterDefault) = 0,
  DBGTEST_API(HostRegisterPortable) = 1,
  DBGTEST_API(HostRegisterMapped) = 2,
  DBGTEST_API(HostRegisterReadOnly) = 8,
};

struct DBGTEST_API(ChannelFormatDesc) {
  int x, y, z, w;
  DBGTEST_API(ChannelFormatKind) f;
};
struct DBGTEST_API(Extent) {
  size_t width, height, depth;
};
struct DBGTEST_API(Pos) {
  size_t x, y, z;
};
struct DBGTEST_API(PitchedPtr) {
  void *ptr;
  size_t pitch, xsize, ysize;
};

// The rows of an array are contiguous in device memory.
typedef struct DBGTEST_API(Array) {
  DBGTEST_API(PitchedPtr) memory;
  DBGTEST_API(ChannelFormatDesc) format;
  DBGTEST_API(Extent) extent;
  size_t element_size;
  unsigned flags;
} *DBGTEST_API(Array_t);
typedef const DBGTEST_API(Array) * DBGTEST_API(Array_const_t);

struct DBGTEST_API(Memcpy3DParms) {
  DBGTEST_API(Array_t) srcArray;
  DBGTEST_API(Pos) srcPos;
  DBGTEST_API(PitchedPtr) srcPtr;
  DBGTEST_API(Array_t) dstArray;
  DBGTEST_API(Pos) dstPos;
  DBGTEST_API(PitchedPtr) dstPtr;
  DBGTEST_API(Extent) extent;
  DBGTEST_API(MemcpyKind) kind;
};

struct DBGTEST_API(MemsetParams) {
  void *dst;
  size_t pitch;
  unsigned value, elementSize;
  size_t width, height;
};

enum DBGTEST_API(MemLocationType) {
  DBGTEST_API(MemLocationTypeInvalid),
  DBGTEST_API(MemLocationTypeDevice),
  DBGTEST_API(MemLocationTypeHost)
};
struct DBGTEST_API(MemLocation) {
  DBGTEST_API(MemLocationType) type;
  int id;
};
enum DBGTEST_API(MemAllocationType) {
  DBGTEST_API(MemAllocationTypeInvalid),
  DBGTEST_API(MemAllocationTypePinned)
};
enum DBGTEST_API(MemAllocationHandleType) {
  DBGTEST_API(MemHandleTypeNone),
  DBGTEST_API(MemHandleTypePosixFileDescriptor)
};

namespace dbgtest {
struct Allocation {
  DBGTEST_API(MemoryType) type;
  const char *start;
  size_t size;
};
}  // namespace dbgtest

extern "C" {
DBGTEST_CALL(Memcpy3DAsync)(const DBGTEST_API(Memcpy3DParms) * parameters,
                            DBGTEST_STREAM = nullptr);
DBGTEST_CALL(DbgtestFill)(const DBGTEST_API(MemsetParams) * parameters, DBGTEST_STREAM);
DBGTEST_CALL(HostRegister)(void *address, size_t size, unsigned flags);
DBGTEST_CALL(HostUnregister)(void *address);
}

namespace dbgtest {
// Returns the allocation that contains `address`. The type is "unregistered" if there is none.
Allocation find_allocation(const void *address);
}  // namespace dbgtest
