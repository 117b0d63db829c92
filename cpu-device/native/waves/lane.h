// A lane is a fiber. A lane runs on the scheduler's thread, or on a dedicated thread while a
// debugger inspects or steps the lane.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "record.h"
#include "stack.h"

namespace dbgtest {
namespace waves {
namespace {

constexpr size_t thread_stack_size = 32 << 10;

class Semaphore {
  uint32_t count = 0;

 public:
  __attribute__((always_inline)) void post() {
    __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST);
    futex(&count, FUTEX_WAKE_PRIVATE, 1);
  }

  // Supports only one waiting thread.
  __attribute__((always_inline)) void wait() {
    while (!__atomic_load_n(&count, __ATOMIC_SEQ_CST)) futex(&count, FUTEX_WAIT_PRIVATE, 0);
    __atomic_sub_fetch(&count, 1, __ATOMIC_SEQ_CST);
  }
};

// Posted by a lane that has a dedicated thread each time the lane is suspended.
Semaphore lane_suspended;

class Lane;
// Returns the context that runs after `lane`, which is about to be suspended and has no thread.
void *select_next_context(Lane &lane);

// A lane whose bytes are zero is unstarted.
class Lane {
 public:
  enum class State { unstarted, at_yield_point, at_exchange, at_barrier, finished };

  State state;
  Fault fault;
  // Whether the fault is a jump to an address that is not executable.
  bool has_invalid_pc;
  Extent thread;
  uint32_t serial;
  // The scheduling key. The lanes with the lowest key run next: greatest call depth, then lowest
  // rank.
  uint64_t position;
  // The lane's input to an exchange, and the lanes that the exchange waits for.
  uint64_t exchange_value, member_mask;
  // The number of stops that had been reported when the lane was suspended.
  uint32_t report_count_at_suspend;
  uint32_t thread_id;
  Stack stack;

  // Suspends the calling lane until the scheduler resumes it. `frame` and `rank` determine
  // `position`.
  __attribute__((always_inline)) void suspend(State new_state, const void *frame, uintptr_t rank) {
    state = new_state;
    position = stack.get_space_below(frame) / 4 << address_bits | rank;
    is_resumed = false;
    if (!has_thread) dbgtest_switch(&context, select_next_context(*this));
    while (!is_resumed) {
      if (has_thread) {
        lane_suspended.post();
        resume_signal.wait();
      }
      if (!has_thread) dbgtest_switch(&context, thread_context);
    }
  }

  __attribute__((always_inline)) void suspend_at_yield_point(DbgtestCaller *caller_frame,
                                                             const void *saved_registers) {
    caller = caller_frame;
    registers = saved_registers;
    suspend(State::at_yield_point, caller->stack_pointer,
            fault == Fault::none ? yield_points.get_rank(caller->pc) : 0);
    if (variation.has_fill)
      fill_on_resume(*caller, stack.get_fill_range(caller->stack_pointer), variation.fill_byte);
  }

  bool is_fiber() const { return !has_thread; }
  void *get_scheduler_context() const { return thread_context; }

  // Prepares to run in place of `previous`, which is being suspended, and returns the context to
  // switch to. Neither lane may have a thread.
  __attribute__((always_inline)) void *take_over_from(Lane &previous) {
    prepare_to_run();
    thread_context = previous.thread_context;
    return context;
  }

  // The remaining methods are called by the scheduler.

  // Runs the lane until a lane returns control to the scheduler.
  void run() {
    prepare_to_run();
    if (has_thread) {
      resume_signal.post();
      lane_suspended.wait();
    } else {
      dbgtest_switch(&thread_context, context);
    }
  }

  // Makes a lane at a yield point execute the yield point again when resumed.
  void rewind() { caller->pc -= yield_point_size; }

  // Returns a hash of the registers and the stack of a lane at a yield point.
  uint64_t compute_fingerprint() const {
    uint64_t digest = 0;
    for (auto *word = (const uint64_t *)registers; word < (const uint64_t *)stack.get_top();
         word++) {
      digest = (digest ^ digest >> 29 ^ *word) * 0x9e3779b97f4a7c15;
    }
    return digest;
  }

  // Moves the suspended lane to a new thread, which posts lane_suspended once it is on the lane's
  // stack.
  void start_thread() {
    has_thread = true;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    // A program with large thread-local data needs the default stack size, hence the retry.
    pthread_attr_setstacksize(&attributes, thread_stack_size);
    if (pthread_create(&handle, &attributes, run_thread, this)) {
      if (int error = pthread_create(&handle, nullptr, run_thread, this))
        exit_with_error("start a thread", error);
    }
    pthread_attr_destroy(&attributes);
  }

  void end_thread() {
    has_thread = false;
    resume_signal.post();
  }

  void join_thread() { pthread_join(handle, nullptr); }

 private:
  // The saved stack pointers of the lane and of the thread that runs the lane.
  void *context, *thread_context;
  DbgtestCaller *caller;
  const void *registers;
  volatile bool is_resumed, has_thread;
  Semaphore resume_signal;
  pthread_t handle;

  __attribute__((always_inline)) void prepare_to_run() {
    if (state == State::unstarted) {
      stack.acquire();
      context = create_initial_context(stack.get_top());
    }
    is_resumed = true;
  }

  static void *run_thread(void *argument) {
    Lane &lane = *(Lane *)argument;
    char name[40];
    snprintf(name, sizeof name, "lane(%u,%u,%u)", lane.thread.x, lane.thread.y, lane.thread.z);
    prctl(PR_SET_NAME, name);
    lane.thread_id = syscall(SYS_gettid);
    dbgtest_switch(&lane.thread_context, lane.context);
    return nullptr;
  }
};

}  // namespace
}  // namespace waves
}  // namespace dbgtest
