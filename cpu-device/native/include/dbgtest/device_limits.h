// The limits and settings of the device, which the runtime and the headers share.
#pragma once

namespace dbgtest {

constexpr int multiprocessor_count = 4;
constexpr int max_lanes_per_multiprocessor = 2048, max_blocks_per_multiprocessor = 16;
constexpr unsigned max_cuda_block_depth = 64;
constexpr size_t pitch_alignment = 256;

struct DeviceLimits {
  size_t memory_bytes, shared_bytes;
  int block_size;
  dim3 threads, blocks;
};
void get_device_limits(DeviceLimits *limits);

// The values that a program can set and read back. DeviceReset restores the defaults.
struct DeviceSettings {
  unsigned flags = 0;
  int cache_config = 0;
  // Indexed by the runtime API's enumeration of limits.
  size_t limits[7] = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};
};
extern DeviceSettings device_settings;

bool is_kernel(const void *function);

}  // namespace dbgtest
