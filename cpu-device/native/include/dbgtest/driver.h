// CUDA's driver API, implemented with the runtime API. All contexts share the device's memory.
#pragma once

#ifndef __HIPCC__
#define __cuda_cuda_h__
#define CUDA_VERSION CUDART_VERSION
#define CUDAAPI
#define CUDA_CB

#define DBGTEST_DRIVER_ERRORS(X)                                                               \
  X(SUCCESS, 0)                                                                                \
  X(ERROR_INVALID_VALUE, 1) X(ERROR_OUT_OF_MEMORY, 2) X(ERROR_NOT_INITIALIZED, 3)              \
      X(ERROR_DEINITIALIZED, 4) X(ERROR_NO_DEVICE, 100) X(ERROR_INVALID_DEVICE, 101)           \
          X(ERROR_INVALID_IMAGE, 200) X(ERROR_INVALID_CONTEXT, 201)                            \
              X(ERROR_NO_BINARY_FOR_GPU, 209) X(ERROR_FILE_NOT_FOUND, 301)                     \
                  X(ERROR_INVALID_HANDLE, 400) X(ERROR_NOT_FOUND, 500) X(ERROR_NOT_READY, 600) \
                      X(ERROR_ILLEGAL_ADDRESS, 700) X(ERROR_LAUNCH_OUT_OF_RESOURCES, 701)      \
                          X(ERROR_ASSERT, 710) X(ERROR_ILLEGAL_INSTRUCTION, 715)               \
                              X(ERROR_LAUNCH_FAILED, 719)                                      \
                                  X(ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720)                   \
                                      X(ERROR_NOT_SUPPORTED, 801) X(ERROR_UNKNOWN, 999)
#define DBGTEST_DRIVER_ERROR(name, number) CUDA_##name = number,
typedef enum cudaError_enum { DBGTEST_DRIVER_ERRORS(DBGTEST_DRIVER_ERROR) } CUresult;

#define DBGTEST_DRIVER_ATTRIBUTE(hip_name, cuda_name, driver_name, number, property) \
  CU_DEVICE_ATTRIBUTE_##driver_name = number,
enum CUdevice_attribute { DBGTEST_ATTRIBUTES(DBGTEST_DRIVER_ATTRIBUTE) };
enum CUcomputemode { CU_COMPUTEMODE_DEFAULT, CU_COMPUTEMODE_PROHIBITED = 2 };
enum CUmemorytype {
  CU_MEMORYTYPE_HOST = 1,
  CU_MEMORYTYPE_DEVICE,
  CU_MEMORYTYPE_ARRAY,
  CU_MEMORYTYPE_UNIFIED
};
enum CUarray_format {
  CU_AD_FORMAT_UNSIGNED_INT8 = 1,
  CU_AD_FORMAT_UNSIGNED_INT16,
  CU_AD_FORMAT_UNSIGNED_INT32,
  CU_AD_FORMAT_SIGNED_INT8 = 8,
  CU_AD_FORMAT_SIGNED_INT16,
  CU_AD_FORMAT_SIGNED_INT32,
  CU_AD_FORMAT_HALF = 16,
  CU_AD_FORMAT_FLOAT = 32,
};
enum CUresourcetype { CU_RESOURCE_TYPE_ARRAY };
enum CUaddress_mode {
  CU_TR_ADDRESS_MODE_WRAP,
  CU_TR_ADDRESS_MODE_CLAMP,
  CU_TR_ADDRESS_MODE_MIRROR,
  CU_TR_ADDRESS_MODE_BORDER
};
enum CUfilter_mode { CU_TR_FILTER_MODE_POINT, CU_TR_FILTER_MODE_LINEAR };
enum : unsigned {
  CU_CTX_SCHED_AUTO = 0,
  CU_CTX_SCHED_SPIN = 1,
  CU_CTX_SCHED_YIELD = 2,
  CU_CTX_SCHED_BLOCKING_SYNC = 4,
  CU_CTX_MAP_HOST = 8,
  CU_STREAM_DEFAULT = 0,
  CU_STREAM_NON_BLOCKING = 1,
  CU_EVENT_DEFAULT = 0,
  CU_EVENT_BLOCKING_SYNC = 1,
  CU_EVENT_DISABLE_TIMING = 2,
  CU_MEM_ATTACH_GLOBAL = 1,
  CU_MEM_ATTACH_HOST = 2,
  CU_MEMHOSTALLOC_PORTABLE = 1,
  CU_MEMHOSTALLOC_DEVICEMAP = 2,
  CU_TRSF_READ_AS_INTEGER = 1,
  CU_TRSF_NORMALIZED_COORDINATES = 2,
};

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st {
} *CUcontext;
typedef cudaStream_t CUstream;
typedef cudaEvent_t CUevent;
typedef cudaArray_t CUarray;
typedef cudaTextureObject_t CUtexObject;
struct CUctxCreateParams {};
struct CUDA_ARRAY_DESCRIPTOR {
  size_t Width, Height;
  CUarray_format Format;
  unsigned NumChannels;
};
#define DBGTEST_COPY_OPERAND(side, Pointee) \
  size_t side##XInBytes, side##Y;           \
  CUmemorytype side##MemoryType;            \
  Pointee *side##Host;                      \
  CUdeviceptr side##Device;                 \
  CUarray side##Array;                      \
  size_t side##Pitch;
struct CUDA_MEMCPY2D {
  DBGTEST_COPY_OPERAND(src, const void)
  DBGTEST_COPY_OPERAND(dst, void)
  size_t WidthInBytes, Height;
};
struct CUDA_RESOURCE_DESC {
  CUresourcetype resType;
  union {
    struct {
      CUarray hArray;
    } array;
  } res;
  unsigned flags;
};
struct CUDA_TEXTURE_DESC {
  CUaddress_mode addressMode[3];
  CUfilter_mode filterMode;
  unsigned flags;
  float borderColor[4];
};

#include "modules.h"
#include "virtual_memory.h"

namespace dbgtest {
struct ContextStack {
  CUcontext contexts[64];
  unsigned count;
};
DBGTEST_INTERNAL ContextStack &get_context_stack() {
  static thread_local ContextStack stack;
  return stack;
}
// Returns the memory of one operand of a CUDA_MEMCPY2D, offset to the byte `x` of row `y`.
DBGTEST_INTERNAL cudaPitchedPtr locate_operand(CUmemorytype type, const void *host,
                                               CUdeviceptr device, CUarray array, size_t pitch,
                                               size_t x, size_t y) {
  if (type == CU_MEMORYTYPE_ARRAY) return {get_array_address(array, x, y), array->memory.pitch};
  return {(type == CU_MEMORYTYPE_HOST ? (char *)host : (char *)device) + y * pitch + x, pitch};
}
}  // namespace dbgtest

// Defines the driver function `name` as the runtime call `call`. The error codes are equal.
#define DBGTEST_DRIVER(name, parameters, call) \
  DBGTEST_INTERNAL CUresult cu##name parameters { return CUresult(cuda##call); }

DBGTEST_INTERNAL CUresult cuGetErrorName(CUresult error, const char **name) {
  switch (error) {
#define DBGTEST_DRIVER_ERROR_NAME(error_name, number) \
  case number: *name = "CUDA_" #error_name; return CUDA_SUCCESS;
    DBGTEST_DRIVER_ERRORS(DBGTEST_DRIVER_ERROR_NAME)
  }
  *name = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}
DBGTEST_INTERNAL CUresult cuGetErrorString(CUresult error, const char **description) {
  *description = cudaGetErrorString(cudaError_t(error));
  return CUDA_SUCCESS;
}

DBGTEST_DRIVER(Init, (unsigned), SetDevice(0))
DBGTEST_DRIVER(DriverGetVersion, (int *version), DriverGetVersion(version))
DBGTEST_DRIVER(DeviceGetCount, (int *count), GetDeviceCount(count))
DBGTEST_DRIVER(DeviceGet, (CUdevice * device, int ordinal), SetDevice(*device = ordinal))
DBGTEST_DRIVER(DeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device),
               DeviceGetAttribute(value, cudaDeviceAttr(attribute), device))
DBGTEST_DRIVER(DeviceCanAccessPeer, (int *can_access, CUdevice device, CUdevice peer),
               DeviceCanAccessPeer(can_access, device, peer))
DBGTEST_INTERNAL CUresult cuDeviceTotalMem(size_t *size, CUdevice device) {
  return CUresult(device ? cudaSetDevice(device) : cudaMemGetInfo(nullptr, size));
}
DBGTEST_INTERNAL CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  cudaDeviceProp properties;
  if (cudaError_t error = cudaGetDeviceProperties(&properties, device)) return CUresult(error);
  return size > 0 && snprintf(name, size, "%s", properties.name) ? CUDA_SUCCESS
                                                                 : CUDA_ERROR_INVALID_VALUE;
}

DBGTEST_INTERNAL CUresult cuCtxGetCurrent(CUcontext *context) {
  const dbgtest::ContextStack &stack = dbgtest::get_context_stack();
  *context = stack.count ? stack.contexts[stack.count - 1] : nullptr;
  return CUDA_SUCCESS;
}
DBGTEST_INTERNAL CUresult cuCtxPushCurrent(CUcontext context) {
  dbgtest::ContextStack &stack = dbgtest::get_context_stack();
  if (!context) return CUDA_ERROR_INVALID_CONTEXT;
  if (stack.count == sizeof stack.contexts / sizeof context) return CUDA_ERROR_OUT_OF_MEMORY;
  stack.contexts[stack.count++] = context;
  return CUDA_SUCCESS;
}
DBGTEST_INTERNAL CUresult cuCtxPopCurrent(CUcontext *context) {
  if (context) cuCtxGetCurrent(context);
  if (!dbgtest::get_context_stack().count) return CUDA_ERROR_INVALID_CONTEXT;
  dbgtest::get_context_stack().count--;
  return CUDA_SUCCESS;
}
DBGTEST_INTERNAL CUresult cuCtxSetCurrent(CUcontext context) {
  cuCtxPopCurrent(nullptr);
  return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}
DBGTEST_INTERNAL CUresult cuCtxCreate(CUcontext *context, unsigned, CUdevice device) {
  if (cudaError_t error = cudaSetDevice(device)) return CUresult(error);
  return cuCtxPushCurrent(*context = new CUctx_st);
}
DBGTEST_INTERNAL CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned flags,
                                      CUdevice device) {
  return cuCtxCreate(context, flags, device);
}
DBGTEST_INTERNAL CUresult cuCtxDestroy(CUcontext context) {
  CUcontext current_context;
  cuCtxGetCurrent(&current_context);
  if (!context) return CUDA_ERROR_INVALID_VALUE;
  if (context == current_context) cuCtxPopCurrent(nullptr);
  delete context;
  return CUDA_SUCCESS;
}
DBGTEST_INTERNAL CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  static CUctx_st primary_context;
  *context = &primary_context;
  return CUresult(cudaSetDevice(device));
}
DBGTEST_DRIVER(DevicePrimaryCtxRelease, (CUdevice device), SetDevice(device))
DBGTEST_DRIVER(CtxGetDevice, (CUdevice * device), GetDevice(device))
DBGTEST_DRIVER(CtxSynchronize, (), DeviceSynchronize())

DBGTEST_DRIVER(MemAlloc, (CUdeviceptr * address, size_t size), Malloc((void **)address, size))
DBGTEST_DRIVER(MemAllocPitch,
               (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned),
               MallocPitch((void **)address, pitch, width, height))
DBGTEST_DRIVER(MemAllocManaged, (CUdeviceptr * address, size_t size, unsigned flags),
               MallocManaged((void **)address, size, flags))
DBGTEST_DRIVER(MemAllocHost, (void **address, size_t size), MallocHost(address, size))
DBGTEST_DRIVER(MemHostAlloc, (void **address, size_t size, unsigned flags),
               HostAlloc(address, size, flags))
DBGTEST_DRIVER(MemHostGetDevicePointer, (CUdeviceptr * address, void *host, unsigned flags),
               HostGetDevicePointer((void **)address, host, flags))
DBGTEST_DRIVER(MemFree, (CUdeviceptr address), Free((void *)address))
DBGTEST_DRIVER(MemFreeHost, (void *address), FreeHost(address))
DBGTEST_DRIVER(MemGetInfo, (size_t *free, size_t *total), MemGetInfo(free, total))

#define DBGTEST_DRIVER_COPY(name, Destination, Source, kind)                             \
  DBGTEST_DRIVER(name, (Destination destination, Source source, size_t size),            \
                 Memcpy((void *)destination, (const void *)source, size, kind))          \
  DBGTEST_DRIVER(name##Async,                                                            \
                 (Destination destination, Source source, size_t size, CUstream stream), \
                 MemcpyAsync((void *)destination, (const void *)source, size, kind, stream))
DBGTEST_DRIVER_COPY(Memcpy, CUdeviceptr, CUdeviceptr, cudaMemcpyDefault)
DBGTEST_DRIVER_COPY(MemcpyHtoD, CUdeviceptr, const void *, cudaMemcpyHostToDevice)
DBGTEST_DRIVER_COPY(MemcpyDtoH, void *, CUdeviceptr, cudaMemcpyDeviceToHost)
DBGTEST_DRIVER_COPY(MemcpyDtoD, CUdeviceptr, CUdeviceptr, cudaMemcpyDeviceToDevice)
#define DBGTEST_DRIVER_FILL(name, size)                                                            \
  DBGTEST_INTERNAL CUresult cu##name##Async(CUdeviceptr destination, unsigned value, size_t count, \
                                            CUstream stream) {                                     \
    const cudaMemsetParams parameters = {(void *)destination, 0, value, size, count, 1};           \
    return CUresult(cudaDbgtestFill(&parameters, stream));                                         \
  }                                                                                                \
  DBGTEST_INTERNAL CUresult cu##name(CUdeviceptr destination, unsigned value, size_t count) {      \
    return cu##name##Async(destination, value, count, nullptr);                                    \
  }
DBGTEST_DRIVER_FILL(MemsetD8, 1)
DBGTEST_DRIVER_FILL(MemsetD16, 2)
DBGTEST_DRIVER_FILL(MemsetD32, 4)
DBGTEST_INTERNAL CUresult cuMemcpy2D(const CUDA_MEMCPY2D *copy) {
  const cudaPitchedPtr source =
      dbgtest::locate_operand(copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcArray,
                              copy->srcPitch, copy->srcXInBytes, copy->srcY);
  const cudaPitchedPtr destination =
      dbgtest::locate_operand(copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstArray,
                              copy->dstPitch, copy->dstXInBytes, copy->dstY);
  return CUresult(cudaMemcpy2D(destination.ptr, destination.pitch, source.ptr, source.pitch,
                               copy->WidthInBytes, copy->Height, cudaMemcpyDefault));
}

DBGTEST_INTERNAL CUresult cuArrayCreate(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *description) {
  const int code = description->Format, count = description->NumChannels;
  cudaChannelFormatDesc format = {code, 0, 0, 0, cudaChannelFormatKindFloat};
  if (code < CU_AD_FORMAT_SIGNED_INT8) {
    format = {4 << code, 0, 0, 0, cudaChannelFormatKindUnsigned};
  } else if (code < CU_AD_FORMAT_HALF) {
    format = {8 << (code - CU_AD_FORMAT_SIGNED_INT8), 0, 0, 0, cudaChannelFormatKindSigned};
  }
  if (count > 1) format.y = format.x;
  if (count > 2) format.z = format.w = format.x;
  return CUresult(cudaMallocArray(array, &format, description->Width, description->Height));
}
DBGTEST_DRIVER(ArrayDestroy, (CUarray array), FreeArray(array))
DBGTEST_INTERNAL CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *source,
                                            const CUDA_TEXTURE_DESC *description,
                                            const void *view) {
  const cudaResourceDesc resource = {cudaResourceTypeArray, {{source->res.array.hArray}}};
  cudaTextureDesc sampler = {};
  memcpy(sampler.addressMode, description->addressMode, sizeof sampler.addressMode);
  memcpy(sampler.borderColor, description->borderColor, sizeof sampler.borderColor);
  sampler.filterMode = cudaTextureFilterMode(description->filterMode);
  sampler.readMode = cudaTextureReadMode(!(description->flags & CU_TRSF_READ_AS_INTEGER));
  sampler.normalizedCoords = !!(description->flags & CU_TRSF_NORMALIZED_COORDINATES);
  return CUresult(
      cudaCreateTextureObject(texture, &resource, &sampler, (const cudaResourceViewDesc *)view));
}
DBGTEST_DRIVER(TexObjectDestroy, (CUtexObject texture), DestroyTextureObject(texture))

DBGTEST_DRIVER(StreamCreate, (CUstream * stream, unsigned flags),
               StreamCreateWithFlags(stream, flags))
DBGTEST_DRIVER(StreamDestroy, (CUstream stream), StreamDestroy(stream))
DBGTEST_DRIVER(StreamQuery, (CUstream stream), StreamQuery(stream))
DBGTEST_DRIVER(StreamSynchronize, (CUstream stream), StreamSynchronize(stream))
DBGTEST_DRIVER(StreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
               StreamWaitEvent(stream, event, flags))
DBGTEST_DRIVER(EventCreate, (CUevent * event, unsigned flags), EventCreateWithFlags(event, flags))
DBGTEST_DRIVER(EventDestroy, (CUevent event), EventDestroy(event))
DBGTEST_DRIVER(EventRecord, (CUevent event, CUstream stream), EventRecord(event, stream))
DBGTEST_DRIVER(EventQuery, (CUevent event), EventQuery(event))
DBGTEST_DRIVER(EventSynchronize, (CUevent event), EventSynchronize(event))
DBGTEST_DRIVER(EventElapsedTime, (float *milliseconds, CUevent start, CUevent end),
               EventElapsedTime(milliseconds, start, end))

DBGTEST_DRIVER(OccupancyMaxActiveBlocksPerMultiprocessor,
               (int *block_count, CUfunction function, int block_size, size_t shared_bytes),
               OccupancyMaxActiveBlocksPerMultiprocessor(block_count, function, block_size,
                                                         shared_bytes))
DBGTEST_DRIVER(OccupancyMaxPotentialBlockSize,
               (int *grid_size, int *block_size, CUfunction function,
                size_t (*get_shared_bytes)(int), size_t shared_bytes, int max_block_size),
               OccupancyMaxPotentialBlockSizeVariableSMem(
                   grid_size, block_size, function,
                   [=](int size) {
                     return get_shared_bytes ? get_shared_bytes(size) : shared_bytes;
                   },
                   max_block_size))
#endif
