// The CPU device's wave scheduler. A resident block runs until it finishes or waits, the waves of a
// block run round-robin, and the lanes of a wave run in lockstep: in each round, the lanes that are
// furthest behind run to their next yield point.
#include "waves.h"

#include <stdlib.h>

#include "waves/stops.h"

namespace dbgtest {
namespace waves {
namespace {

// The number of rounds after which a wave yields to the other waves.
constexpr unsigned rounds_per_time_slice = 4096;
// The number of lane runs after which a block yields to the other blocks.
constexpr uint64_t lane_runs_per_time_slice = 1 << 19;

StopController stop_controller;

// The unfinished launches, in order.
Launch *launches;
// The number of lane runs since the active block was selected.
uint64_t lane_run_count;
Fault pending_fault;

// The result of the current round's exchange.
Mask active_mask;
uint64_t exchanged_values[max_wave_size];

bool can_continue() { return pending_fault == Fault::none && !stop_controller.must_reschedule(); }

__attribute__((noinline)) void *select_next_context(Lane &lane) {
  return stop_controller.select_next_context(lane);
}

inline __attribute__((always_inline)) Lane *get_running_lane(const void *stack_address) {
  return current_lane && current_lane->stack.contains(stack_address) ? current_lane : nullptr;
}

// Fills the stack below the calling lane's frame.
inline __attribute__((always_inline)) void fill_unused_stack() {
  const Range<char> range = current_lane->stack.get_fill_range(get_stack_pointer());
  fill_memory(range, variation.fill_byte);
}

void run_round(Wave &wave, Mask group) {
  const Mask priority_lanes = stop_controller.prepare_round(wave, group);
  if (!can_continue()) return;
  if (group & wave.at_exchange) {
    active_mask = group;
    for (int index = 0; index < warpSize; index++)
      exchanged_values[index] = group & get_lane_bit(index) ? wave.lanes[index].exchange_value : 0;
  }
  for (Mask remaining = group; remaining;) {
    const Mask lanes = remaining & priority_lanes ? priority_lanes : remaining;
    const unsigned index = stop_controller.run_lanes(wave, lanes);
    remaining &= ~lanes | get_lanes_after(index);
    if (priority_lanes) stop_controller.release_non_stepping_threads();
    if (Lane &lane = wave.lanes[index]; lane.fault != Fault::none) {
      pending_fault = lane.fault;
      stop_controller.stop_at_fault(wave, group);
      lane.stack.protect_guard();
      return;
    }
  }
  lane_run_count += __builtin_popcountll(group);
}

// Runs `wave` until it blocks, spins or exhausts its time slice, and records the spinning lanes.
void run_time_slice(Wave &wave) {
  SpinDetector detector;
  wave.spinning = 0;
  for (unsigned round = 0; wave.get_runnable_lanes() && can_continue(); round++) {
    const Mask group = wave.select_next_group();
    if (!stop_controller.has_pending_report()) {
      if (detector.is_spinning(wave, wave.lanes[get_first_lane(group)])) wave.spinning = group;
      if (round >= rounds_per_time_slice) wave.deprioritized = 0;
      if (wave.spinning || round >= rounds_per_time_slice) return;
    }
    run_round(wave, group);
  }
}

enum class Progress { blocked, spinning, advancing };

// Runs each wave of `block` for one time slice, starting with the stepping wave.
Progress run_waves(Block &block) {
  const Wave *stepped = stop_controller.get_stepping_wave();
  const unsigned last = block.wave_count - 1;
  unsigned start = variation.is_reversed ? last : 0;
  if (stepped && stepped->block == &block) start = stepped->number;
  // Adding `last` is equivalent to subtracting 1, modulo the number of waves.
  const unsigned stride = variation.is_reversed ? last : 1;
  Progress progress = Progress::blocked;
  for (unsigned offset = 0; offset < block.wave_count && can_continue(); offset++) {
    Wave &wave = block.waves[(start + offset * stride) % block.wave_count];
    if (!wave.get_runnable_lanes()) continue;
    run_time_slice(wave);
    if (progress != Progress::advancing)
      progress = wave.spinning ? Progress::spinning : Progress::advancing;
  }
  // The spinning lanes may depend on other lanes of the same wave.
  if (progress == Progress::spinning && block.launch->grid.has_independent_lanes) {
    for (Wave &wave : block.get_waves()) {
      wave.deprioritized |= wave.spinning;
      wave.divergent_round_count = 0;
    }
  }
  return progress;
}

// Runs `block` until the block finishes, waits for another block or exhausts its time slice.
void run_block(Block &block) {
  activate_block(block);
  while (can_continue() && block.has_live_lanes() && lane_run_count < lane_runs_per_time_slice) {
    const Progress progress = run_waves(block);
    if (progress == Progress::spinning) return;
    if (progress == Progress::advancing) continue;
    if (block.is_grid_barrier) {
      block.awaits_grid = true;
      block.launch->arrival_count++;
      return;
    }
    block.release_barrier();
  }
}

void release_grid_barrier(Launch &launch) {
  launch.arrival_count = 0;
  for (Block *block : resident_blocks.get_blocks()) {
    if (block->launch == &launch) block->release_barrier();
  }
}

void remove_block(Block &block) {
  stop_controller.finish_block(block);
  block.launch->finished_count++;
  resident_blocks.remove_block(block);
}

void finish_launch(Launch &launch, Fault fault) {
  Launch **link = &launches;
  while (*link != &launch) link = &(*link)->next;
  *link = launch.next;
  if (!launches) stop_controller.finish_last_grid();
  launch.grid.on_finish(launch.grid.owner, fault);
  free(&launch);
}

void abort_launches() {
  while (resident_blocks.get_blocks().get_size())
    remove_block(**resident_blocks.get_blocks().first);
  while (launches) finish_launch(*launches, pending_fault);
  pending_fault = Fault::none;
}

void admit_blocks() {
  for (Launch *launch = launches; launch; launch = launch->next)
    resident_blocks.admit_blocks(*launch);
}

Block &select_block() {
  const Wave *stepped = stop_controller.get_stepping_wave();
  const bool starts_step = stop_controller.must_reschedule() && stepped;
  stop_controller.clear_preemption();
  if (starts_step && !stepped->block->awaits_grid) return *stepped->block;
  return *resident_blocks.select_next_block();
}

void handle_fault_signal(int number, siginfo_t *signal_info, void *context) {
  SignalContext signal_context(context);
  Lane *lane = get_running_lane(signal_context.get_stack_pointer());
  if (!lane || (lane->fault != Fault::none && !lane->has_invalid_pc)) {
    signal(number, SIG_DFL);
    raise(number);
    return;
  }
  const bool is_memory_fault = number == SIGSEGV || number == SIGBUS;
  lane->fault = is_memory_fault                                    ? Fault::memory
                : number == SIGFPE                                 ? Fault::arithmetic
                : number == SIGILL && !signal_context.is_at_trap() ? Fault::illegal_instruction
                                                                   : Fault::trap;
  lane->stack.unprotect_guard();
  lane->has_invalid_pc = is_memory_fault && signal_context.get_pc() == signal_info->si_addr;
  signal_context.redirect_to_yield();
}

}  // namespace

void notify_device_ready(int pid) {
  dbgtest_device_pid = pid;
  dbgtest_device_ready();
}

void notify_device_closing() {
  dbgtest_device_pid = 0;
  dbgtest_device_closing();
}

void add_image(const Image &image) {
  if (!yield_points.add_entries(image.yield_points))
    exit_with_error("allocate the table of yield points", errno);
}

void prepare_device() {
  // The host's address of a shared library's function is unmapped in the device process.
  if (!forbid_indirect_calls(dbgtest_image.host_functions))
    exit_with_error("allocate the table of host functions", errno);
  // The handler needs an alternate stack when a lane overflows its stack.
  static char handler_stack[64 << 10];
  const stack_t stack = {handler_stack, 0, sizeof handler_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = handle_fault_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigset_t faults;
  sigemptyset(&faults);
  static constexpr int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
  for (int number : numbers) {
    sigaction(number, &action, nullptr);
    sigaddset(&faults, number);
  }
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

void start_grid(const Grid &grid) {
  Launch **link = &launches;
  while (*link) link = &(*link)->next;
  *link = static_cast<Launch *>(allocate_zeroed(sizeof(Launch)));
  **link = {grid, ++dbgtest_wave.launch_count};
  admit_blocks();
  dbgtest_wave.running = true;
}

bool has_running_grids() { return launches; }

uint64_t run_next_block() {
  Block &block = select_block();
  Launch &launch = *block.launch;
  lane_run_count = 0;
  run_block(block);
  if (pending_fault != Fault::none) {
    abort_launches();
    return lane_run_count;
  }
  block.has_live_lanes() ? resident_blocks.defer_block(block) : remove_block(block);
  const uint64_t unfinished_count = launch.get_block_count() - launch.finished_count;
  if (!unfinished_count) {
    finish_launch(launch, Fault::none);
  } else if (launch.arrival_count == unfinished_count) {
    release_grid_barrier(launch);
  }
  admit_blocks();
  return lane_run_count;
}

bool is_in_lane() { return get_running_lane(__builtin_frame_address(0)); }

unsigned get_lane_index() { return (current_lane - active_block->lanes) % warpSize; }

BarrierCount wait_at_barrier(bool predicate) {
  active_block->pending_barrier.arrival_count++;
  active_block->pending_barrier.vote_count += predicate;
  current_lane->suspend(Lane::State::at_barrier, __builtin_frame_address(0),
                        uintptr_t(__builtin_return_address(0)));
  return active_block->released_barrier;
}

bool wait_at_grid_barrier() {
  if (!active_block->launch->grid.is_cooperative) return false;
  active_block->is_grid_barrier = true;
  wait_at_barrier(false);
  return true;
}

ExchangeResult exchange_values(uint64_t value, uint64_t member_mask) {
  current_lane->exchange_value = value;
  current_lane->member_mask = member_mask;
  current_lane->suspend(Lane::State::at_exchange, __builtin_frame_address(0),
                        uintptr_t(__builtin_return_address(0)));
  return {active_mask, exchanged_values};
}

void raise_fault(Fault kind) {
  current_lane->fault = kind;
  current_lane->suspend(Lane::State::at_yield_point, __builtin_frame_address(0), 0);
  abort();
}

extern "C" __attribute__((used)) void dbgtest_pause_lane(DbgtestCaller *caller,
                                                         const void *saved_registers) {
  // Device code also runs outside lanes, in a debugger's inferior call.
  if (Lane *lane = get_running_lane(caller)) lane->suspend_at_yield_point(caller, saved_registers);
}

extern "C" __attribute__((used)) void dbgtest_run_lane() {
  const Grid &grid = active_block->launch->grid;
  if (variation.has_fill) fill_unused_stack();
  grid.invoke(grid.kernel, grid.arguments);
  current_lane->suspend(Lane::State::finished, __builtin_frame_address(0), 0);
  abort();
}

}  // namespace waves
}  // namespace dbgtest
