// Allocates the stacks of lanes.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "../waves.h"
#include "x86_64.h"

namespace dbgtest {
namespace waves {
namespace {

[[noreturn]] void exit_with_error(const char *action, int error) {
  fprintf(stderr, "dbgtest: the CPU device cannot %s: %s\n", action, strerror(error));
  _exit(1);
}

// A lane has a stack only while it is live, because each mapping slows LLDB's stops and enlarges
// core files.
class Stack {
  static constexpr size_t size = 256 << 10;
  // The guard region also provides the stack space to suspend and inspect a lane after an overflow.
  static constexpr size_t guard_size = 64 << 10;
  static constexpr size_t fill_size = 16 << 10;

  struct Memory {
    char *guard, *top;
  } memory;

  static inline Memory free_list[max_resident_lanes];
  static inline unsigned free_count, allocation_count;

 public:
  void acquire() {
    if (free_count) {
      memory = free_list[--free_count];
      return;
    }
    void *mapped = mmap(nullptr, guard_size + size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapped == MAP_FAILED) exit_with_error("allocate a lane's stack", errno);
    // Stack tops are staggered so that the frames of different lanes use different cache sets.
    memory = {(char *)mapped, (char *)mapped + guard_size + size - allocation_count++ % 16 * 192};
    protect_guard();
  }

  void release() {
    if (memory.guard) free_list[free_count++] = memory;
    memory = {};
  }

  char *get_top() const { return memory.top; }
  Range<char> get_range() const { return {memory.guard, memory.top}; }
  bool contains(const void *address) const {
    return address >= memory.guard && address < memory.top;
  }

  // Returns the unused memory below `stack_pointer` that a fill overwrites.
  Range<char> get_fill_range(const char *stack_pointer) const {
    char *const end = const_cast<char *>(stack_pointer), *const bottom = memory.guard + guard_size;
    if (end < bottom) return {};
    return {end - fill_size < bottom ? bottom : end - fill_size, end};
  }

  // Returns a value that is equal for lanes at the same call depth, and lower for deeper lanes.
  uint64_t get_space_below(const void *frame) const {
    return guard_size + size - (memory.top - (const char *)frame);
  }

  // One page stays protected, so that this mapping does not merge with the adjacent mapping.
  void unprotect_guard() { set_accessible(memory.guard + page_size, guard_size - page_size, true); }
  void protect_guard() { set_accessible(memory.guard, guard_size, false); }
};

}  // namespace
}  // namespace waves
}  // namespace dbgtest
