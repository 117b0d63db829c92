// The control block that the scheduler shares with a session, which accesses the block through the
// debugger. `src/backend/control_block.rs` declares the same layout.
#pragma once

#include "../waves.h"

namespace dbgtest {
namespace waves {

constexpr unsigned max_wave_size = 64;

struct LaneThreadInfo {
  Extent thread;
  uint32_t serial;
  uint32_t thread_id;  // the lane's OS thread, or 0 if the lane is not part of the stop
};

struct SchedulerControlBlock {
  // Written by the session.
  // Requests a stop of the running lane's wave when that lane is next scheduled.
  volatile uint32_t stop_lane;
  // Requests a stop of the next wave that is scheduled.
  volatile uint32_t interrupt;
  // One plus the index of the stepping lane, which keeps its thread and runs first; or 0.
  volatile uint32_t step;
  // Whether the other lanes also keep their threads until the stepping lane is suspended.
  volatile uint32_t keep_threads;
  // One plus the index of a resident wave to report before any lane continues; or 0.
  volatile uint32_t inspect;
  // Requests that the scheduler report the current stop again after the inspections.
  volatile uint32_t repeat_report;

  // Written by the scheduler.
  volatile uint32_t running;
  volatile uint32_t current;  // the serial number of the running or faulting lane, or 0
  Fault fault;
  uint32_t wave_size;
  uint32_t wave;
  Extent blocks, threads, block;
  uint32_t launch_count;  // includes the running launches
  uint32_t launch_number;  // of the reported wave
  // The index of the reported wave among the resident waves, and the number of resident waves.
  uint32_t wave_index, wave_count;
  // Whether the report answers `inspect`.
  uint32_t is_inspection;
  // Whether the report is the signal of the current lane, instead of a call of the hook.
  volatile uint32_t is_signal_report;
  LaneThreadInfo lanes[max_wave_size];
};

static_assert(sizeof(SchedulerControlBlock) == 104 + 20 * max_wave_size,
              "the session expects this layout");

// The memory that is not in the global address space. `src/backend/address_spaces.rs` reads this
// layout.
struct AddressSpaces {
  // The shared memory of the active block.
  Range<char> static_shared, dynamic_shared;
  // The stack of the lane that was last reported with each index.
  Range<char> stacks[max_wave_size];
};

}  // namespace waves
}  // namespace dbgtest

// A session sets a breakpoint on each hook. The bodies differ to prevent identical code folding.
#define DBGTEST_HOOK(name) \
  __attribute__((noinline, used)) void name() { asm volatile("" : : "r"(__LINE__) : "memory"); }

extern "C" {
dbgtest::waves::SchedulerControlBlock dbgtest_wave;
dbgtest::waves::AddressSpaces dbgtest_address_spaces;
volatile int dbgtest_device_pid;

DBGTEST_HOOK(dbgtest_device_ready)
DBGTEST_HOOK(dbgtest_device_closing)
DBGTEST_HOOK(dbgtest_wave_stopped)

dbgtest::waves::Extent threadIdx, blockIdx, blockDim, gridDim;
int warpSize;
}
