// The interface between the wave scheduler and the rest of the runtime.
//
// The scheduler defines the built-in variables threadIdx, blockIdx, blockDim, gridDim (three
// unsigned ints each) and warpSize (an int) as ordinary globals. A program has weak definitions of
// the same variables, so that the program's debug info describes them.
#pragma once

#include <stdint.h>

#include "image.h"

namespace dbgtest {
namespace waves {

constexpr unsigned max_block_size = 1024;
// The limits on the blocks of all kernels that are resident together.
constexpr unsigned max_resident_blocks = 64, max_resident_lanes = 8192;

struct Extent {
  unsigned x, y, z;
};

// The session depends on these numeric values.
enum class Fault : uint32_t { none, memory, illegal_instruction, assertion, trap, arithmetic };

struct Grid {
  Extent blocks;
  Extent threads;      // at most max_block_size threads in total
  unsigned wave_size;  // 32 or 64
  // Whether lanes of one wave may spin-wait for each other, which CUDA allows and AMD GPUs do not.
  bool has_independent_lanes;
  // Whether all blocks become resident together. The grid must be within the limits.
  bool is_cooperative;
  // The memory of which each block has a separate copy.
  Range<char> static_shared, dynamic_shared;
  // Each lane runs invoke(kernel, arguments).
  void (*invoke)(void (*)(), void **);
  void (*kernel)();
  void **arguments;
  // Called outside any lane when the grid has finished, or when a fault has aborted all grids.
  void (*on_finish)(void *owner, Fault fault);
  void *owner;
};

// Varies the behaviour that a GPU leaves unspecified.
struct Variation {
  // Whether `fill_byte` fills uninitialized memory.
  bool has_fill;
  uint8_t fill_byte;
  // Whether blocks, waves and lanes run in descending order.
  bool is_reversed;
};
// Set before prepare_device.
inline Variation variation;

// For the host process. A debugger attaches during notify_device_ready, so the device process must
// be prepared and idle. The debugger detaches during notify_device_closing, so the device process
// must still be alive.
void notify_device_ready(int pid);
void notify_device_closing();

// For the thread of the device process that runs grids. Call prepare_device once. add_image makes
// the kernels of `image` runnable.
void prepare_device();
void add_image(const Image &image);
void start_grid(const Grid &grid);
bool has_running_grids();
// Runs one block until the block finishes, waits or exhausts its time slice. Returns the number of
// times that a lane ran.
uint64_t run_next_block();

// For lanes. A lane may be suspended in any function that has debug info, so a lane must not own a
// lock when calling such a function.

bool is_in_lane();
unsigned get_lane_index();

// wait_at_barrier waits for every lane of the block that has not returned.
struct BarrierCount {
  unsigned arrival_count, vote_count;
};
BarrierCount wait_at_barrier(bool predicate);

// Waits for every lane of the grid that has not returned. Returns false immediately unless the grid
// is cooperative.
bool wait_at_grid_barrier();

// exchange_values collects one value from each active lane of the wave, after all live lanes in
// `member_mask` have arrived. Shuffles, votes and the active mask use the exchange. `values` is
// indexed by lane, and is valid until the calling lane is next suspended.
struct ExchangeResult {
  uint64_t active_mask;
  const uint64_t *values;
};
ExchangeResult exchange_values(uint64_t value, uint64_t member_mask);

[[noreturn]] void raise_fault(Fault kind);

}  // namespace waves
}  // namespace dbgtest
