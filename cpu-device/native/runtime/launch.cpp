// Validates a kernel launch and submits the launch to the device process.
#include "runtime.h"

#include "../include/dbgtest/device_limits.h"

// A kernel's stub sets this variable before calling launch_called_kernel.
extern "C" {
__thread const dbgtest::Kernel *dbgtest_called_kernel;
}

namespace dbgtest {

// The configurations of the launches whose arguments are being evaluated. The buffer is circular,
// because an exception in an argument leaves the configuration behind.
constexpr unsigned max_nested_launches = 8;
static __thread LaunchConfig pending_configs[max_nested_launches] = {};
static __thread unsigned pending_config_count;

static bool is_within_limit(dim3 size, dim3 limit) {
  return size.x && size.y && size.z && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

// Prints the reason for a rejected launch, because a program that ignores the error code would
// appear to have run the kernel.
static hipError_t validate_launch(const LaunchConfig &config) {
  const dim3 &blocks = config.blocks, &threads = config.threads;
  dim3 thread_limit = max_threads;
  // Only CUDA has independent lanes.
  if (config.has_independent_lanes) thread_limit.z = max_cuda_block_depth;
  bool is_valid = is_within_limit(blocks, max_blocks) && is_within_limit(threads, thread_limit) &&
                  threads.x * threads.y * threads.z <= waves::max_block_size;
  if (is_valid && config.shared_bytes <= max_shared_bytes) return hipSuccess;
  fprintf(stderr,
          "dbgtest: the CPU device rejected the launch <<<(%u, %u, %u), (%u, %u, %u), %zu>>>: no "
          "size may be 0, and a block has at most %u threads, %u of them along z, and %zu bytes of "
          "dynamic shared memory; a grid is at most (%u, %u, %u)\n",
          blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z, config.shared_bytes,
          waves::max_block_size, thread_limit.z, max_shared_bytes, max_blocks.x, max_blocks.y,
          max_blocks.z);
  return is_valid ? hipErrorInvalidValue : hipErrorInvalidConfiguration;
}

size_t Kernel::get_argument_size() const {
  return for_each_parameter(*signature, [](size_t, size_t) {});
}

void Kernel::pack_arguments(void **arguments, char *buffer) const {
  for_each_parameter(*signature, [&](size_t index, size_t offset) {
    memcpy(buffer + offset, arguments[index], signature->parameters[index].size);
  });
}

static bool can_be_resident(const LaunchConfig &config) {
  const dim3 &blocks = config.blocks, &threads = config.threads;
  const uint64_t block_count = uint64_t(blocks.x) * blocks.y * blocks.z;
  return block_count <= waves::max_resident_blocks &&
         block_count * threads.x * threads.y * threads.z <= waves::max_resident_lanes;
}

hipError_t submit_launch(const LaunchConfig &config, const Kernel &kernel,
                         const void *packed_arguments) {
  ApiCall call;
  if (hipError_t error = call.get_status()) return error;
  if (!kernel.function) return record_error(hipErrorInvalidDeviceFunction);
  if (hipError_t error = validate_launch(config)) return record_error(error);
  if (config.is_cooperative && !can_be_resident(config)) {
    fprintf(stderr,
            "dbgtest: the CPU device rejected a cooperative launch: the grid may have at most %u "
            "blocks and %u threads\n",
            waves::max_resident_blocks, waves::max_resident_lanes);
    return record_error(hipErrorCooperativeLaunchTooLarge);
  }
  if (is_capturing(config.stream)) return capture_launch(config, kernel, packed_arguments);
  const DeviceKernel device_kernel = locate_kernel(call, kernel);
  if (!device_kernel.kernel) return record_error(hipErrorInvalidImage);
  update_host_snapshot();
  // The host's buffered output must precede the kernel's output.
  fflush(stdout);
  Request request{Operation::launch, nullptr, device_kernel.kernel, kernel.get_argument_size()};
  request.stream = config.stream;
  request.config = config;
  request.image = device_kernel.image;
  call.submit_request(request, packed_arguments);
  return hipSuccess;
}

static hipError_t pack_and_submit(const LaunchConfig &config, const Kernel &kernel,
                                  void **arguments) {
  const size_t size = kernel.get_argument_size();
  if (size > max_argument_bytes)
    report_fatal_error("does not support more than 32 KiB of kernel arguments");
  if (size && !arguments) return record_error(hipErrorInvalidValue);
  char packed_arguments[size + 1];
  kernel.pack_arguments(arguments, packed_arguments);
  return submit_launch(config, kernel, packed_arguments);
}

int launch_kernel(const LaunchConfig &config, const void *function, void **arguments) {
  const Kernel *kernel = find_kernel(function);
  if (!kernel) return record_error(hipErrorInvalidDeviceFunction);
  return pack_and_submit(config, *kernel, arguments);
}

void synchronize_grid() {
  if (!waves::is_in_lane() || !waves::wait_at_grid_barrier())
    report_fatal_error("can synchronize a grid only in a kernel that has a cooperative launch");
}

void push_launch_config(dim3 blocks, dim3 threads, size_t shared_bytes, Stream *stream,
                        unsigned wave_size, bool has_independent_lanes) {
  require_host();
  pending_configs[pending_config_count++ % max_nested_launches] = {
      blocks, threads, shared_bytes, stream, wave_size, has_independent_lanes};
}

void launch_called_kernel(void **arguments) {
  require_host();
  if (!pending_config_count)
    report_fatal_error("cannot call a kernel without <<<>>>: ", dbgtest_called_kernel->name);
  const LaunchConfig config = pending_configs[--pending_config_count % max_nested_launches];
  pack_and_submit(config, *dbgtest_called_kernel, arguments);
}

}  // namespace dbgtest
