// Pitched memory, arrays, memory pools, pointer attributes and advice.
#pragma once

#include "memory_types.h"

DBGTEST_INTERNAL DBGTEST_API(Extent)
    DBGTEST_SELECT(make_hipExtent, make_cudaExtent)(size_t width, size_t height, size_t depth) {
  return {width, height, depth};
}
DBGTEST_INTERNAL DBGTEST_API(Pos)
    DBGTEST_SELECT(make_hipPos, make_cudaPos)(size_t x, size_t y, size_t z) {
  return {x, y, z};
}
DBGTEST_INTERNAL DBGTEST_API(PitchedPtr)
    DBGTEST_SELECT(make_hipPitchedPtr, make_cudaPitchedPtr)(void *address, size_t pitch,
                                                            size_t width, size_t height) {
  return {address, pitch, width, height};
}

// Defines `name` as `nameAsync` on the default stream, followed by a synchronization.
#define DBGTEST_SYNCHRONOUS(name, parameters, ...)               \
  DBGTEST_DEFINE(name) parameters {                              \
    DBGTEST_TRY(DBGTEST_API(name##Async)(__VA_ARGS__, nullptr)); \
    return DBGTEST_API(StreamSynchronize)(nullptr);              \
  }

template <class T>
DBGTEST_DEFINE(MallocPitch)(T **address, size_t *pitch, size_t width, size_t height) {
  DBGTEST_REQUIRE(pitch, InvalidValue);
  *pitch = (width + dbgtest::pitch_alignment - 1) & -dbgtest::pitch_alignment;
  size_t size;
  const bool has_overflow = *pitch < width || __builtin_mul_overflow(*pitch, height, &size);
  return DBGTEST_API(Malloc)(address, has_overflow ? SIZE_MAX : size);
}
DBGTEST_DEFINE(Malloc3D)(DBGTEST_API(PitchedPtr) * memory, DBGTEST_API(Extent) extent) {
  DBGTEST_REQUIRE(memory, InvalidValue);
  *memory = {nullptr, 0, extent.width, extent.height};
  return DBGTEST_API(MallocPitch)(&memory->ptr, &memory->pitch, extent.width,
                                  extent.height * extent.depth);
}

DBGTEST_SYNCHRONOUS(Memcpy3D, (const DBGTEST_API(Memcpy3DParms) * parameters), parameters)
DBGTEST_DEFINE(Memcpy2DAsync)(void *destination, size_t destination_pitch, const void *source,
                              size_t source_pitch, size_t width, size_t height, DBGTEST_KIND,
                              DBGTEST_STREAM = nullptr) {
  const DBGTEST_API(Memcpy3DParms) parameters = {nullptr,
                                                 {},
                                                 {(void *)source, source_pitch, width, height},
                                                 nullptr,
                                                 {},
                                                 {destination, destination_pitch, width, height},
                                                 {width, height, 1},
                                                 kind};
  return DBGTEST_API(Memcpy3DAsync)(&parameters, stream);
}
DBGTEST_SYNCHRONOUS(Memcpy2D,
                    (void *destination, size_t destination_pitch, const void *source,
                     size_t source_pitch, size_t width, size_t height, DBGTEST_KIND),
                    destination, destination_pitch, source, source_pitch, width, height, kind)
DBGTEST_DEFINE(MemcpyPeerAsync)(void *destination, int destination_device, const void *source,
                                int source_device, size_t size, DBGTEST_STREAM = nullptr) {
  DBGTEST_TRY(DBGTEST_API(SetDevice)(destination_device | source_device));
  return DBGTEST_API(MemcpyAsync)(destination, source, size, DBGTEST_API(MemcpyDeviceToDevice),
                                  stream);
}
DBGTEST_SYNCHRONOUS(MemcpyPeer,
                    (void *destination, int destination_device, const void *source,
                     int source_device, size_t size),
                    destination, destination_device, source, source_device, size)

DBGTEST_DEFINE(Memset2DAsync)(void *destination, size_t pitch, int byte, size_t width,
                              size_t height, DBGTEST_STREAM = nullptr) {
  const DBGTEST_API(MemsetParams)
      parameters = {destination, pitch, unsigned(byte), 1, width, height};
  return DBGTEST_API(DbgtestFill)(&parameters, stream);
}
DBGTEST_SYNCHRONOUS(Memset2D,
                    (void *destination, size_t pitch, int byte, size_t width, size_t height),
                    destination, pitch, byte, width, height)
DBGTEST_DEFINE(Memset3DAsync)(DBGTEST_API(PitchedPtr) memory, int byte, DBGTEST_API(Extent) extent,
                              DBGTEST_STREAM = nullptr) {
  for (size_t z = 0; z < extent.depth; z++) {
    char *slice = (char *)memory.ptr + z * memory.ysize * memory.pitch;
    DBGTEST_TRY(
        DBGTEST_API(Memset2DAsync)(slice, memory.pitch, byte, extent.width, extent.height, stream));
  }
  return DBGTEST_API(Success);
}
DBGTEST_SYNCHRONOUS(Memset3D,
                    (DBGTEST_API(PitchedPtr) memory, int byte, DBGTEST_API(Extent) extent), memory,
                    byte, extent)

#ifdef __HIPCC__
#define DBGTEST_TYPED_FILL(name, size)                                                             \
  DBGTEST_DEFINE(name##Async)(void *destination, unsigned value, size_t count,                     \
                              DBGTEST_STREAM = nullptr) {                                          \
    const hipMemsetParams parameters = {destination, 0, value, size, count, 1};                    \
    return hipDbgtestFill(&parameters, stream);                                                    \
  }                                                                                                \
  DBGTEST_SYNCHRONOUS(name, (void *destination, unsigned value, size_t count), destination, value, \
                      count)
DBGTEST_TYPED_FILL(MemsetD8, 1)
DBGTEST_TYPED_FILL(MemsetD16, 2)
DBGTEST_TYPED_FILL(MemsetD32, 4)
#endif

// Arrays.

DBGTEST_DEFINE(Malloc3DArray)(DBGTEST_API(Array_t) * array,
                              const DBGTEST_API(ChannelFormatDesc) * format,
                              DBGTEST_API(Extent) extent, unsigned flags = 0) {
  DBGTEST_REQUIRE(array && format && extent.width, InvalidValue);
  DBGTEST_REQUIRE(format->x == 8 || format->x == 16 || format->x == 32, InvalidChannelDescriptor);
  const size_t element_size = (format->x + format->y + format->z + format->w) / 8;
  DBGTEST_API(PitchedPtr)
  memory = {nullptr, extent.width * element_size, extent.width, max(extent.height, 1u)};
  DBGTEST_TRY(
      DBGTEST_API(Malloc)(&memory.ptr, memory.pitch * memory.ysize * max(extent.depth, 1u)));
  *array = new DBGTEST_API(Array){memory, *format, extent, element_size, flags};
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(MallocArray)(DBGTEST_API(Array_t) * array,
                            const DBGTEST_API(ChannelFormatDesc) * format, size_t width,
                            size_t height = 0, unsigned flags = 0) {
  return DBGTEST_API(Malloc3DArray)(array, format, {width, height, 0}, flags);
}
DBGTEST_DEFINE(FreeArray)(DBGTEST_API(Array_t) array) {
  DBGTEST_TRY(DBGTEST_API(Free)(array ? array->memory.ptr : nullptr));
  delete array;
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(ArrayGetInfo)(DBGTEST_API(ChannelFormatDesc) * format, DBGTEST_API(Extent) * extent,
                             unsigned *flags, DBGTEST_API(Array_const_t) array) {
  DBGTEST_REQUIRE(array, InvalidValue);
  if (format) *format = array->format;
  if (extent) *extent = array->extent;
  if (flags) *flags = array->flags;
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(GetChannelDesc)(DBGTEST_API(ChannelFormatDesc) * format,
                               DBGTEST_API(Array_const_t) array) {
  return DBGTEST_API(ArrayGetInfo)(format, nullptr, nullptr, array);
}

namespace dbgtest {
// Returns the address of the byte `x` in row `y` of `array`.
DBGTEST_INTERNAL char *get_array_address(DBGTEST_API(Array_const_t) array, size_t x, size_t y) {
  return (char *)array->memory.ptr + y * array->memory.pitch + x;
}
}  // namespace dbgtest

DBGTEST_DEFINE(Memcpy2DToArrayAsync)(DBGTEST_API(Array_t) array, size_t x, size_t y,
                                     const void *source, size_t pitch, size_t width, size_t height,
                                     DBGTEST_KIND, DBGTEST_STREAM = nullptr) {
  DBGTEST_REQUIRE(array && x + width <= array->memory.pitch, InvalidValue);
  return DBGTEST_API(Memcpy2DAsync)(dbgtest::get_array_address(array, x, y), array->memory.pitch,
                                    source, pitch, width, height, kind, stream);
}
DBGTEST_SYNCHRONOUS(Memcpy2DToArray,
                    (DBGTEST_API(Array_t) array, size_t x, size_t y, const void *source,
                     size_t pitch, size_t width, size_t height, DBGTEST_KIND),
                    array, x, y, source, pitch, width, height, kind)
DBGTEST_DEFINE(Memcpy2DFromArrayAsync)(void *destination, size_t pitch,
                                       DBGTEST_API(Array_const_t) array, size_t x, size_t y,
                                       size_t width, size_t height, DBGTEST_KIND,
                                       DBGTEST_STREAM = nullptr) {
  DBGTEST_REQUIRE(array && x + width <= array->memory.pitch, InvalidValue);
  return DBGTEST_API(Memcpy2DAsync)(destination, pitch, dbgtest::get_array_address(array, x, y),
                                    array->memory.pitch, width, height, kind, stream);
}
DBGTEST_SYNCHRONOUS(Memcpy2DFromArray,
                    (void *destination, size_t pitch, DBGTEST_API(Array_const_t) array, size_t x,
                     size_t y, size_t width, size_t height, DBGTEST_KIND),
                    destination, pitch, array, x, y, width, height, kind)
DBGTEST_DEFINE(MemcpyToArray)(DBGTEST_API(Array_t) array, size_t x, size_t y, const void *source,
                              size_t size, DBGTEST_KIND) {
  DBGTEST_REQUIRE(array, InvalidValue);
  return DBGTEST_API(Memcpy)(dbgtest::get_array_address(array, x, y), source, size, kind);
}
DBGTEST_DEFINE(MemcpyFromArray)(void *destination, DBGTEST_API(Array_const_t) array, size_t x,
                                size_t y, size_t size, DBGTEST_KIND) {
  DBGTEST_REQUIRE(array, InvalidValue);
  return DBGTEST_API(Memcpy)(destination, dbgtest::get_array_address(array, x, y), size, kind);
}

// Pointer attributes.

#define DBGTEST_POINTER_ATTRIBUTES DBGTEST_SELECT(hipPointerAttribute_t, cudaPointerAttributes)
struct DBGTEST_POINTER_ATTRIBUTES {
  union {
    DBGTEST_API(MemoryType) type, memoryType;
  };
  int device;
  void *devicePointer, *hostPointer;
  int isManaged;
};
enum { DBGTEST_API(CpuDeviceId) = -1, DBGTEST_API(InvalidDeviceId) = -2 };

DBGTEST_DEFINE(PointerGetAttributes)(DBGTEST_POINTER_ATTRIBUTES *attributes, const void *address) {
  DBGTEST_REQUIRE(attributes, InvalidValue);
  const DBGTEST_API(MemoryType) type = dbgtest::find_allocation(address).type;
  void *pointer = (void *)address;
  *attributes = {{type},
                 type ? 0 : DBGTEST_API(InvalidDeviceId),
                 type ? pointer : nullptr,
                 type == DBGTEST_API(MemoryTypeDevice) ? nullptr : pointer,
                 type == DBGTEST_API(MemoryTypeManaged)};
  if (type != DBGTEST_API(MemoryTypeHost)) return DBGTEST_API(Success);
  return DBGTEST_API(HostGetDevicePointer)(&attributes->devicePointer, pointer, 0);
}

// Advice. Both processes map managed memory, so no page ever migrates.

enum DBGTEST_API(MemoryAdvise) {
  DBGTEST_API(MemAdviseSetReadMostly) = 1,
  DBGTEST_API(MemAdviseUnsetReadMostly),
  DBGTEST_API(MemAdviseSetPreferredLocation),
  DBGTEST_API(MemAdviseUnsetPreferredLocation),
  DBGTEST_API(MemAdviseSetAccessedBy),
  DBGTEST_API(MemAdviseUnsetAccessedBy),
};

DBGTEST_DEFINE(MemPrefetchAsync)(const void *address, size_t, int device,
                                 DBGTEST_API(Stream_t) = nullptr) {
  DBGTEST_REQUIRE(address, InvalidValue);
  return DBGTEST_API(SetDevice)(device == DBGTEST_API(CpuDeviceId) ? 0 : device);
}
DBGTEST_DEFINE(MemPrefetchAsync)(const void *address, size_t size,
                                 DBGTEST_API(MemLocation) location, unsigned,
                                 DBGTEST_API(Stream_t) = nullptr) {
  return DBGTEST_API(MemPrefetchAsync)(
      address, size, location.type == DBGTEST_API(MemLocationTypeDevice) ? location.id : 0);
}
DBGTEST_DEFINE(MemAdvise)(const void *address, size_t size, DBGTEST_API(MemoryAdvise), int device) {
  return DBGTEST_API(MemPrefetchAsync)(address, size, device);
}
DBGTEST_DEFINE(MemAdvise)(const void *address, size_t size, DBGTEST_API(MemoryAdvise),
                          DBGTEST_API(MemLocation) location) {
  return DBGTEST_API(MemPrefetchAsync)(address, size, location, 0);
}
DBGTEST_DEFINE(StreamAttachMemAsync)(DBGTEST_API(Stream_t), void *address, size_t size = 0,
                                     unsigned = DBGTEST_API(MemAttachSingle)) {
  return DBGTEST_API(MemPrefetchAsync)(address, size, 0);
}

// Memory pools. Every pool allocates from device memory, and retains nothing after a free.

enum DBGTEST_API(MemPoolAttr) {
  DBGTEST_API(MemPoolReuseFollowEventDependencies) = 1,
  DBGTEST_API(MemPoolReuseAllowOpportunistic),
  DBGTEST_API(MemPoolReuseAllowInternalDependencies),
  DBGTEST_API(MemPoolAttrReleaseThreshold),
  DBGTEST_API(MemPoolAttrReservedMemCurrent),
  DBGTEST_API(MemPoolAttrReservedMemHigh),
  DBGTEST_API(MemPoolAttrUsedMemCurrent),
  DBGTEST_API(MemPoolAttrUsedMemHigh),
};
struct DBGTEST_API(MemPoolProps) {
  DBGTEST_API(MemAllocationType) allocType;
  DBGTEST_API(MemAllocationHandleType) handleTypes;
  DBGTEST_API(MemLocation) location;
};

namespace dbgtest {
struct MemoryPool {
  // Indexed by attribute.
  uint64_t settings[5] = {0, 1, 1, 1, 0};
};
// Returns the size of the value of `attribute`, or 0 for a usage counter, which is not supported.
DBGTEST_INTERNAL size_t get_setting_size(DBGTEST_API(MemPoolAttr) attribute) {
  if (attribute > DBGTEST_API(MemPoolAttrReleaseThreshold)) return 0;
  return attribute == DBGTEST_API(MemPoolAttrReleaseThreshold) ? sizeof(uint64_t) : sizeof(int);
}
}  // namespace dbgtest
typedef dbgtest::MemoryPool *DBGTEST_API(MemPool_t);

DBGTEST_DEFINE(DeviceGetDefaultMemPool)(DBGTEST_API(MemPool_t) * pool, int device) {
  static dbgtest::MemoryPool default_pool;
  DBGTEST_REQUIRE(pool, InvalidValue);
  *pool = &default_pool;
  return DBGTEST_API(SetDevice)(device);
}
DBGTEST_DEFINE(DeviceGetMemPool)(DBGTEST_API(MemPool_t) * pool, int device) {
  return DBGTEST_API(DeviceGetDefaultMemPool)(pool, device);
}
DBGTEST_DEFINE(MemPoolCreate)(DBGTEST_API(MemPool_t) * pool,
                              const DBGTEST_API(MemPoolProps) * properties) {
  DBGTEST_REQUIRE(pool && properties, InvalidValue);
  DBGTEST_REQUIRE(!properties->handleTypes, NotSupported);
  *pool = new dbgtest::MemoryPool;
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(MemPoolDestroy)(DBGTEST_API(MemPool_t) pool) {
  DBGTEST_API(MemPool_t) default_pool;
  DBGTEST_TRY(DBGTEST_API(DeviceGetDefaultMemPool)(&default_pool, 0));
  DBGTEST_REQUIRE(pool && pool != default_pool, InvalidValue);
  delete pool;
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(MemPoolSetAttribute)(DBGTEST_API(MemPool_t) pool, DBGTEST_API(MemPoolAttr) attribute,
                                    void *value) {
  DBGTEST_REQUIRE(pool && value, InvalidValue);
  DBGTEST_REQUIRE(dbgtest::get_setting_size(attribute), NotSupported);
  memcpy(pool->settings + attribute, value, dbgtest::get_setting_size(attribute));
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(MemPoolGetAttribute)(DBGTEST_API(MemPool_t) pool, DBGTEST_API(MemPoolAttr) attribute,
                                    void *value) {
  DBGTEST_REQUIRE(pool && value, InvalidValue);
  DBGTEST_REQUIRE(dbgtest::get_setting_size(attribute), NotSupported);
  memcpy(value, pool->settings + attribute, dbgtest::get_setting_size(attribute));
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(MemPoolTrimTo)(DBGTEST_API(MemPool_t) pool, size_t) {
  DBGTEST_REQUIRE(pool, InvalidValue);
  return DBGTEST_API(Success);
}
template <class T>
DBGTEST_DEFINE(MallocFromPoolAsync)(T **address, size_t size, DBGTEST_API(MemPool_t) pool,
                                    DBGTEST_STREAM) {
  DBGTEST_REQUIRE(pool, InvalidValue);
  return DBGTEST_API(MallocAsync)(address, size, stream);
}
