// Declarations shared by the source files of the runtime.
//
// The host process starts the device process at the first API call, and then sends requests over a
// socket. A request waits for the earlier requests of its stream.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define __HIPCC__
#define DBGTEST_INTERNAL inline
#include "../include/dbgtest/dim3.h"

#include "../image.h"
#include "../include/dbgtest/api.h"
#include "../include/dbgtest/kernel.h"
#include "../pages.h"
#include "../waves.h"

// Defines hipName, and cudaName as an alias.
#define DBGTEST_EXPORT(name, parameters)                                           \
  extern "C" hipError_t cuda##name parameters __attribute__((alias("hip" #name))); \
  extern "C" hipError_t hip##name parameters

extern "C" dbgtest::Range<char> dbgtest_shared_arena;

namespace dbgtest {

constexpr size_t max_argument_bytes = 32 << 10;
constexpr size_t max_shared_bytes = 64 << 10;
constexpr size_t arena_size = size_t(4) << 30;
constexpr dim3 max_threads{1024, 1024, 1024}, max_blocks{INT32_MAX, 65535, 65535};

constexpr size_t round_up_to_pages(size_t size) {
  return (size + page_size - 1) / page_size * page_size;
}

// The protocol between the host process and the device process.

// The first message to the device process.
struct StartupMessage {
  char *arenas;
  waves::Variation variation;
};

enum class Operation {
  // These operations belong to no stream, and never wait.
  map,
  unmap,
  // For virtual memory management. `source` is a file offset, and `byte` is a protection.
  map_file,
  unmap_file,
  protect,
  read,
  clear_fault,
  load_image,
  unload_image,
  // These operations belong to a stream.
  write,
  copy,
  fill,
  timestamp,
  wait,
  launch,
};

// A payload of `size` bytes follows a write, launch or load_image request, and the reply to a read.
struct Request {
  Operation operation;
  void *destination;
  const void *source;
  size_t size;
  int byte;
  // Null for the default stream.
  Stream *stream;
  // The sequence number of a request of any stream that must finish first, or 0.
  uint64_t dependency;
  // For a launch. `source` is the address of the Kernel in the device process.
  LaunchConfig config;
  const Image *image;
  // Set by ApiCall.
  uint64_t sequence_number;
  bool is_stream_nonblocking;
};

// Identifies a stream without dereferencing the handle, which the program may have destroyed.
struct StreamKey {
  Stream *stream;
  bool is_nonblocking;

  // Returns whether requests of the two streams run in order of submission.
  bool is_ordered_with(StreamKey other) const {
    return stream == other.stream || (!stream && !other.is_nonblocking) ||
           (!other.stream && !is_nonblocking);
  }
};

// A request that must wait, or a long-running launch, has two replies. In the first reply,
// `finished` is false.
struct Reply {
  uint64_t sequence_number;
  bool finished;
  waves::Fault fault;
  // The result of load_image.
  void *address;
};

bool send_all(int socket, const void *bytes, size_t size);
bool receive_all(int socket, void *bytes, size_t size);

// Prints `message` and `detail`, then aborts the kernel if called from a lane, or else the process.
[[noreturn]] void report_fatal_error(const char *message, const char *detail = "");

// The device process is the executable, started with this argument and these file descriptors. The
// process exits when the host closes the write end of the liveness pipe.
constexpr char device_argument[] = "--dbgtest-cpu-device";
enum DeviceFd { device_socket_fd = 3, device_liveness_fd, device_shared_fd, device_fd_end };

// The memory that both processes map.
struct HostMemory {
  int shared_fd;
  // The device arena, followed by the shared arena.
  char *arenas;
};

// For the host process.
HostMemory create_host_memory();
// Appends `size` bytes to the shared file, and stores their offset. Returns whether the file grew.
bool allocate_file_range(size_t *offset, size_t size);
void free_file_range(size_t offset, size_t size);
// Copies the host's variables to where a debugger reads them during a GPU stop.
void update_host_snapshot();

// For the device process. These functions make a kernel fault on the addresses of the host's
// variables, heap and stack, which the device process would otherwise use for its own.
void map_host_memory(HostMemory memory);
void vacate_host_heap();
void protect_host_stack();

// The __managed__ variables of a shared object, which has a different address in each process.
struct SharedRange {
  Range<char> host_range;
  size_t file_offset;
};
SharedRange share_managed_variables(const Image &image);
// For the device process. Maps the variables of `image`, and protects the image's host variables.
void map_image_memory(const Image &image, SharedRange managed);

// Calls `action(index, offset)` with the offset of each parameter of `signature` in packed
// arguments. Returns the size of the arguments.
template <class Action> size_t for_each_parameter(const Signature &signature, Action action) {
  size_t offset = 0;
  for (size_t index = 0; index < signature.parameter_count; index++) {
    const ParameterLayout &parameter = signature.parameters[index];
    offset = (offset + parameter.alignment - 1) & -parameter.alignment;
    action(index, offset);
    offset += parameter.size;
  }
  return offset;
}

// The host process.

// Returns whether this process has started a device process, and is not exiting.
bool is_device_open();

// Aborts the kernel if called from a lane.
void require_host();

// The scope of one API call. The constructor starts the device process if necessary, and locks the
// request queue.
class ApiCall {
 public:
  ApiCall();
  ~ApiCall();
  ApiCall(const ApiCall &) = delete;

  // Sends `request` and returns its sequence number. Waits until the request finishes, must wait
  // for another request or is long-running, so a program is deterministic unless its kernels wait
  // for the host.
  uint64_t submit_request(const Request &request, const void *bytes = nullptr);
  // Sends `request`, which belongs to no stream, and returns the address in the reply.
  void *execute_request(const Request &request, const void *bytes = nullptr);
  void read(void *destination, const void *source, size_t size, Stream *stream = nullptr);

  // These functions return the error of a failed kernel, which every later API call also returns.
  // Other threads can call the API while a function waits.
  hipError_t wait_for_request(uint64_t sequence_number);
  hipError_t poll_request(uint64_t sequence_number);
  hipError_t synchronize_stream(Stream *stream);
  hipError_t poll_stream(Stream *stream);
  hipError_t synchronize();
  // Returns whether any request is unfinished.
  bool is_busy();
  hipError_t get_status() const;
  void clear_fault();
};

// Stores `error`, if it is a failure, as the thread's last error. Returns `error`.
hipError_t record_error(hipError_t error);

// Returns whether the non-null `stream` is independent of the default stream.
bool is_nonblocking(const Stream *stream);

// Stream capture. Each `capture` function adds an operation to the graph of `stream`.
bool is_capturing(const Stream *stream);
hipError_t capture_launch(const LaunchConfig &config, const Kernel &kernel, const void *packed_arguments);
hipError_t capture_copy(void *destination, const void *source, size_t size, hipMemcpyKind kind, Stream *stream);
hipError_t capture_fill(void *destination, int byte, size_t size, Stream *stream);

// Returns whether `address` is in memory that the program has registered.
bool is_registered_host_memory(const void *address);
// Stores the address at which a kernel can access the registered `host_address`.
hipError_t map_registered_host_memory(void **device_address, void *host_address);
void unregister_all_host_memory();

// Returns whether `address` is in the region that virtual memory management has used.
bool is_reserved_address(const void *address);
// Returns whether virtual memory management has made `size` bytes at `address` accessible.
bool is_mapped_range(const void *address, size_t size, bool is_written);

void initialize_arenas(char *start);
void free_all_memory(ApiCall &call);

// Returns the kernel that `function` identifies, or null.
const Kernel *find_kernel(const void *function);
hipError_t submit_launch(const LaunchConfig &config, const Kernel &kernel,
                         const void *packed_arguments);

// The addresses of a kernel's table entry and image in the device process.
struct DeviceKernel {
  const Kernel *kernel;
  const Image *image;
};
DeviceKernel locate_kernel(ApiCall &call, const Kernel &kernel);

// Returns the address in the device process of the variable at `address`. The result differs from
// `address` only for the host's address of a variable in a shared library.
const void *to_device_address(ApiCall &call, const void *address);

// Registers the code object `image`, which the host has opened from `path`, and loads the code
// object in the device process. Returns whether loading succeeded.
bool register_code_object(ApiCall &call, const Image &image, const char *path);
// Unloads the registered `image` in the device process, which must not run the image's kernels.
void unregister_image(ApiCall &call, const Image &image);

// The payload of a load_image request.
struct ImageRequest {
  SharedRange managed;
  char path[4096];
};
// For the device process. Returns null on failure.
const Image *load_device_image(const ImageRequest &request);
void unload_device_image(const Image *image);

// Finds the __device__, __constant__ or __managed__ variable that contains `address`.
bool find_device_variable(const void *address, const char **start, size_t *size);

}  // namespace dbgtest
