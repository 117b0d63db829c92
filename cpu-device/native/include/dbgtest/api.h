// Declares the runtime API under HIP's or CUDA's names. One set of functions implements both.
#pragma once

#ifdef __HIPCC__
#define DBGTEST_API(name) hip##name
#define DBGTEST_SELECT(hip_name, cuda_name) hip_name
#else
#define DBGTEST_API(name) cuda##name
#define DBGTEST_SELECT(hip_name, cuda_name) cuda_name
#endif

// The HIP name, CUDA name, code and description of each error.
#define DBGTEST_ERRORS(X)                                                                         \
  X(Success, Success, 0, "no error")                                                              \
  X(ErrorInvalidValue, ErrorInvalidValue, 1, "invalid argument")                                  \
  X(ErrorOutOfMemory, ErrorMemoryAllocation, 2, "out of memory")                                  \
  X(ErrorNotInitialized, ErrorInitializationError, 3, "initialization error")                     \
  X(ErrorInvalidConfiguration, ErrorInvalidConfiguration, 9, "invalid configuration argument")    \
  X(ErrorInvalidSymbol, ErrorInvalidSymbol, 13, "invalid device symbol")                          \
  X(ErrorInvalidDevicePointer, ErrorInvalidDevicePointer, 17, "invalid device pointer")           \
  X(ErrorInvalidMemcpyDirection, ErrorInvalidMemcpyDirection, 21, "invalid copy direction")       \
  X(ErrorInsufficientDriver, ErrorInsufficientDriver, 35, "the driver is too old")                \
  X(ErrorInvalidDeviceFunction, ErrorInvalidDeviceFunction, 98, "invalid device function")        \
  X(ErrorNoDevice, ErrorNoDevice, 100, "no device")                                               \
  X(ErrorInvalidDevice, ErrorInvalidDevice, 101, "invalid device ordinal")                        \
  X(ErrorInvalidImage, ErrorInvalidKernelImage, 200, "device kernel image is invalid")            \
  X(ErrorFileNotFound, ErrorFileNotFound, 301, "file not found")                                  \
  X(ErrorNotFound, ErrorSymbolNotFound, 500, "named symbol not found")                            \
  X(ErrorCooperativeLaunchTooLarge, ErrorCooperativeLaunchTooLarge, 720,                          \
    "too many blocks in cooperative launch")                                                      \
  X(ErrorInvalidHandle, ErrorInvalidResourceHandle, 400, "invalid resource handle")               \
  X(ErrorNotReady, ErrorNotReady, 600, "device not ready")                                        \
  X(ErrorIllegalAddress, ErrorIllegalAddress, 700, "an illegal memory access was encountered")    \
  X(ErrorLaunchOutOfResources, ErrorLaunchOutOfResources, 701,                                    \
    "too many resources for the launch")                                                          \
  X(ErrorAssert, ErrorAssert, 710, "device-side assert triggered")                                \
  X(ErrorIllegalInstruction, ErrorIllegalInstruction, 715,                                        \
    "an illegal instruction was encountered")                                                     \
  X(ErrorMisalignedAddress, ErrorMisalignedAddress, 716, "misaligned address")                    \
  X(ErrorLaunchFailure, ErrorLaunchFailure, 719, "unspecified launch failure")                    \
  X(ErrorNotSupported, ErrorNotSupported, 801, "operation not supported")                         \
  X(ErrorUnsupportedLimit, ErrorUnsupportedLimit, 215, "limit is not supported")                  \
  X(ErrorInvalidPitchValue, ErrorInvalidPitchValue, 12, "invalid pitch argument")                 \
  X(ErrorInvalidChannelDescriptor, ErrorInvalidChannelDescriptor, 20,                             \
    "invalid channel descriptor")                                                                 \
  X(ErrorDeinitialized, ErrorCudartUnloading, 4, "driver shutting down")                          \
  X(ErrorInvalidContext, ErrorDeviceUninitialized, 201, "invalid device context")                 \
  X(ErrorNoBinaryForGpu, ErrorNoKernelImageForDevice, 209, "no kernel image is available")        \
  X(ErrorPeerAccessUnsupported, ErrorPeerAccessUnsupported, 217, "no peer access")                \
  X(ErrorIllegalState, ErrorIllegalState, 401, "illegal state")                                   \
  X(ErrorLaunchTimeOut, ErrorLaunchTimeout, 702, "the launch timed out")                          \
  X(ErrorPeerAccessAlreadyEnabled, ErrorPeerAccessAlreadyEnabled, 704, "peer access is enabled")  \
  X(ErrorPeerAccessNotEnabled, ErrorPeerAccessNotEnabled, 705, "peer access is not enabled")      \
  X(ErrorSetOnActiveProcess, ErrorSetOnActiveProcess, 708, "the device is active")                \
  X(ErrorHostMemoryAlreadyRegistered, ErrorHostMemoryAlreadyRegistered, 712,                      \
    "the memory range is already registered")                                                     \
  X(ErrorHostMemoryNotRegistered, ErrorHostMemoryNotRegistered, 713,                              \
    "the memory range is not registered")                                                         \
  X(ErrorStreamCaptureUnsupported, ErrorStreamCaptureUnsupported, 900,                            \
    "operation not permitted during a stream capture")                                            \
  X(ErrorStreamCaptureInvalidated, ErrorStreamCaptureInvalidated, 901,                            \
    "an earlier error invalidated the stream capture")                                            \
  X(ErrorStreamCaptureMerge, ErrorStreamCaptureMerge, 902,                                        \
    "the operation would merge two stream captures")                                              \
  X(ErrorStreamCaptureUnmatched, ErrorStreamCaptureUnmatched, 903,                                \
    "the capture began in another stream")                                                        \
  X(ErrorStreamCaptureUnjoined, ErrorStreamCaptureUnjoined, 904,                                  \
    "the stream capture has unjoined work")                                                       \
  X(ErrorGraphExecUpdateFailure, ErrorGraphExecUpdateFailure, 910, "the graph cannot be updated") \
  X(ErrorUnknown, ErrorUnknown, 999, "unknown error")

#define DBGTEST_ENUMERATOR(hip_name, cuda_name, number, description) \
  DBGTEST_SELECT(hip##hip_name, cuda##cuda_name) = number,
typedef enum DBGTEST_SELECT(hipError_t, cudaError) {
  DBGTEST_ERRORS(DBGTEST_ENUMERATOR)
} DBGTEST_API(Error_t);

enum DBGTEST_API(MemcpyKind) {
  DBGTEST_API(MemcpyHostToHost),
  DBGTEST_API(MemcpyHostToDevice),
  DBGTEST_API(MemcpyDeviceToHost),
  DBGTEST_API(MemcpyDeviceToDevice),
  DBGTEST_API(MemcpyDefault),
};

enum : unsigned {
  DBGTEST_API(EventInterprocess) = 4,
  DBGTEST_API(EventRecordDefault) = 0,
  DBGTEST_API(EventWaitDefault) = 0,
  DBGTEST_API(MemAttachSingle) = 4,
  DBGTEST_API(DeviceScheduleMask) = 7,
  DBGTEST_API(DeviceLmemResizeToMax) = 16,
  DBGTEST_API(StreamNonBlocking) = 1,
  DBGTEST_API(EventDefault) = 0,
  DBGTEST_API(EventBlockingSync) = 1,
  DBGTEST_API(EventDisableTiming) = 2,
  DBGTEST_API(MemAttachGlobal) = 1,
  DBGTEST_API(MemAttachHost) = 2,
  DBGTEST_API(DeviceScheduleAuto) = 0,
  DBGTEST_API(DeviceScheduleSpin) = 1,
  DBGTEST_API(DeviceScheduleYield) = 2,
  DBGTEST_API(DeviceScheduleBlockingSync) = 4,
  DBGTEST_API(DeviceMapHost) = 8,
  DBGTEST_SELECT(hipHostMallocDefault, cudaHostAllocDefault) = 0,
  DBGTEST_SELECT(hipHostMallocPortable, cudaHostAllocPortable) = 1,
  DBGTEST_SELECT(hipHostMallocMapped, cudaHostAllocMapped) = 2,
  DBGTEST_SELECT(hipHostMallocWriteCombined, cudaHostAllocWriteCombined) = 4,
};

namespace dbgtest {
struct Stream;
struct Event;

enum class ShuffleKind { index, up, down, butterfly };

// The storage of `extern __shared__` arrays.
extern char dynamic_shared[];
}  // namespace dbgtest

typedef dbgtest::Stream *DBGTEST_API(Stream_t);
typedef dbgtest::Event *DBGTEST_API(Event_t);

#ifdef __HIPCC__
#define HIP_SUCCESS hipSuccess
#define HIP_ERROR_INVALID_VALUE hipErrorInvalidValue
#define HIP_ERROR_NOT_INITIALIZED hipErrorNotInitialized
#define HIP_ERROR_LAUNCH_OUT_OF_RESOURCES hipErrorLaunchOutOfResources
#define hipErrorMemoryAllocation hipErrorOutOfMemory
#define hipErrorInvalidResourceHandle hipErrorInvalidHandle
#define hipHostMallocCoherent 0x40000000
#define hipHostMallocNonCoherent 0x80000000
#define hipStreamPerThread hipStream_t()
#define hipStreamLegacy hipStream_t()
// A literal zero is both a flag and a null stream.
#define hipStreamDefault 0
#define HIP_SYMBOL(symbol) symbol
#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 4
#define HIP_VERSION_PATCH 0
#define HIP_VERSION 60400000
#else
#define cudaStreamDefault 0
#define cudaDeviceBlockingSync cudaDeviceScheduleBlockingSync
#define CUDART_CB
#define CUDARTAPI
#define CUDART_VERSION 13000
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
// Programs test the include guards of the vendor's headers.
#define __CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_API_H__
#define __DRIVER_TYPES_H__
#define __VECTOR_TYPES_H__
#define cudaStreamPerThread cudaStream_t()
#define cudaStreamLegacy cudaStream_t()
#endif

#define DBGTEST_CALL(name) DBGTEST_API(Error_t) DBGTEST_API(name)
#define DBGTEST_STREAM DBGTEST_API(Stream_t) stream
#define DBGTEST_EVENT DBGTEST_API(Event_t) event
#define DBGTEST_KIND DBGTEST_API(MemcpyKind) kind
#define DBGTEST_DEFINE(name) DBGTEST_INTERNAL DBGTEST_CALL(name)
#define DBGTEST_TRY(call) \
  if (DBGTEST_API(Error_t) error = call) return error
// Fails with the error `name` unless `condition` is true.
#define DBGTEST_REQUIRE(condition, name) \
  if (!(condition)) return DBGTEST_API(DbgtestRecordError)(DBGTEST_API(Error##name))

typedef void (*DBGTEST_API(HostFn_t))(void *data);

extern "C" {
DBGTEST_CALL(GetLastError)();
DBGTEST_CALL(PeekAtLastError)();
const char *DBGTEST_API(GetErrorName)(DBGTEST_API(Error_t) error);
const char *DBGTEST_API(GetErrorString)(DBGTEST_API(Error_t) error);

DBGTEST_CALL(GetDeviceCount)(int *count);
DBGTEST_CALL(GetDevice)(int *device);
DBGTEST_CALL(SetDevice)(int device);
DBGTEST_CALL(DeviceSynchronize)();
DBGTEST_CALL(DeviceReset)();

DBGTEST_CALL(Malloc)(void **address, size_t size);
DBGTEST_CALL(MallocManaged)(void **address, size_t size, unsigned flags = 1);
DBGTEST_CALL(HostGetDevicePointer)(void **address, void *host, unsigned flags);
DBGTEST_CALL(Free)(void *address);
DBGTEST_CALL(FreeHost)(void *address);
DBGTEST_CALL(FreeAsync)(void *address, DBGTEST_STREAM);
DBGTEST_CALL(MemGetInfo)(size_t *free, size_t *total);
DBGTEST_CALL(Memcpy)(void *destination, const void *source, size_t size, DBGTEST_KIND);
DBGTEST_CALL(MemcpyAsync)(void *destination, const void *source, size_t size, DBGTEST_KIND,
                          DBGTEST_STREAM = nullptr);
DBGTEST_CALL(Memset)(void *destination, int byte, size_t size);
DBGTEST_CALL(MemsetAsync)(void *destination, int byte, size_t size, DBGTEST_STREAM = nullptr);

DBGTEST_CALL(StreamCreateWithPriority)(DBGTEST_API(Stream_t) * stream, unsigned flags,
                                       int priority);
DBGTEST_CALL(StreamGetFlags)(DBGTEST_STREAM, unsigned *flags);
DBGTEST_CALL(StreamGetPriority)(DBGTEST_STREAM, int *priority);
DBGTEST_CALL(LaunchHostFunc)(DBGTEST_STREAM, DBGTEST_API(HostFn_t) function, void *data);
DBGTEST_CALL(StreamDestroy)(DBGTEST_STREAM);
DBGTEST_CALL(StreamQuery)(DBGTEST_STREAM);
DBGTEST_CALL(StreamSynchronize)(DBGTEST_STREAM);
DBGTEST_CALL(StreamWaitEvent)(DBGTEST_STREAM, DBGTEST_EVENT, unsigned flags = 0);
DBGTEST_CALL(EventCreateWithFlags)(DBGTEST_API(Event_t) * event, unsigned flags);
DBGTEST_CALL(EventDestroy)(DBGTEST_EVENT);
DBGTEST_CALL(EventRecord)(DBGTEST_EVENT, DBGTEST_STREAM = nullptr);
DBGTEST_CALL(EventQuery)(DBGTEST_EVENT);
DBGTEST_CALL(EventSynchronize)(DBGTEST_EVENT);
DBGTEST_CALL(EventElapsedTime)(float *milliseconds, DBGTEST_API(Event_t) start,
                               DBGTEST_API(Event_t) end);

// The functions below have no equivalent in a vendor's runtime.

// Stores the code `error`, if it is a failure, as the thread's last error. Returns `error`.
DBGTEST_CALL(DbgtestRecordError)(int error);
DBGTEST_CALL(DbgtestSymbolSize)(size_t *size, const void *symbol);
// Fails unless `size` bytes at `offset` are within `symbol`, a global of `symbol_size` bytes.
DBGTEST_CALL(DbgtestSymbol)(const void *symbol, size_t symbol_size, size_t offset, size_t size);
}
