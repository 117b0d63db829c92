// The x86-64 code of the scheduler: context switches, yield points and fault handling.
#pragma once

#if !defined(__x86_64__) || !defined(__linux__)
#error "dbgtest's CPU device runs only on x86-64 Linux; on this host, kernel tests need a GPU"
#endif

#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "../image.h"
#include "../pages.h"
#include "../syscall.h"

// The stack pointer and program counter at which a suspended lane resumes.
struct DbgtestCaller {
  const char *stack_pointer;
  uintptr_t pc;
};

extern "C" {
// Saves the caller's stack pointer in *source, and resumes the context `destination`.
void dbgtest_switch(void **source, void *destination);
// The function that a yield point calls. Saves every register, with unwind information, and calls
// dbgtest_pause_lane.
void dbgtest_pause();
void dbgtest_pause_lane(DbgtestCaller *caller, const void *saved_registers);
// A lane's outermost frame, which calls dbgtest_run_lane.
void dbgtest_start_lane();
[[noreturn]] void dbgtest_run_lane();
// Has one byte for each of the `size` addresses at `start`, which is non-zero at the entry of a
// host function. dbgtest_check_callee faults if r11 is such an entry, and modifies only r10.
struct DbgtestHostCode {
  uintptr_t start, size;
  bool *is_entry;
} dbgtest_host_code;
// Fills memory as dbgtest_stack_fill describes and jumps to `pc`. Preserves every register, and
// uses no stack.
void dbgtest_fill_stack();
struct DbgtestStackFill {
  uintptr_t start, size, byte, pc;
  uintptr_t saved_registers[3];
} dbgtest_stack_fill;
}

asm(R"(
  .pushsection .text
  .macro dbgtest_function name
    .globl \name
    .type \name, @function
    \name: .cfi_startproc
  .endm
  .macro dbgtest_end name
    .cfi_endproc
    .size \name, . - \name
  .endm
  .macro dbgtest_push register
    push %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\register, 0
  .endm
  .macro dbgtest_pop register
    pop %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\register
  .endm

  dbgtest_function dbgtest_switch
    .irp register, rbp, rbx, r12, r13, r14, r15
      dbgtest_push \register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
      dbgtest_pop \register
    .endr
    ret
  dbgtest_end dbgtest_switch

  dbgtest_function dbgtest_start_lane
    .cfi_undefined %rip
    call dbgtest_run_lane
    ud2
  dbgtest_end dbgtest_start_lane

  dbgtest_function dbgtest_check_callee
    mov %r11, %r10
    sub dbgtest_host_code(%rip), %r10
    cmp dbgtest_host_code+8(%rip), %r10
    jae 1f
    add dbgtest_host_code+16(%rip), %r10
    cmpb $0, (%r10)
    je 1f
    cmpb $0, 0
  1:
    ret
  dbgtest_end dbgtest_check_callee

  dbgtest_function dbgtest_fill_stack
    .cfi_undefined %rip
    mov %rdi, dbgtest_stack_fill+32(%rip)
    mov %rcx, dbgtest_stack_fill+40(%rip)
    mov %rax, dbgtest_stack_fill+48(%rip)
    mov dbgtest_stack_fill(%rip), %rdi
    mov dbgtest_stack_fill+8(%rip), %rcx
    mov dbgtest_stack_fill+16(%rip), %rax
    rep stosb
    mov dbgtest_stack_fill+32(%rip), %rdi
    mov dbgtest_stack_fill+40(%rip), %rcx
    mov dbgtest_stack_fill+48(%rip), %rax
    jmp *dbgtest_stack_fill+24(%rip)
  dbgtest_end dbgtest_fill_stack

  dbgtest_function dbgtest_pause
    # Probe the stack, so that an overflow occurs before the context switch begins.
    movb $0, -1024(%rsp)
    dbgtest_push rbp
    dbgtest_push rax
    # pushf would also save the trap flag of a debugger that is single-stepping.
    lahf
    seto %al
    # A leaf function's stack pointer may be unaligned, and LLDB unwinds only aligned frames. Build
    # an aligned frame with copies of the return address, the caller's rsp, rbp and rax.
    lea 24(%rsp), %rbp
    .cfi_def_cfa %rbp, 0
    .cfi_remember_state
    and $-16, %rsp
    push -8(%rbp)
    push %rbp
    push -16(%rbp)
    push -24(%rbp)
    .cfi_def_cfa %rsp, 32
    .cfi_offset %rsp, -16
    .cfi_offset %rbp, -24
    .cfi_offset %rax, -32
    .irp register, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
      dbgtest_push \register
    .endr
    mov %eax, %ebx
    sub $264, %rsp
    .cfi_adjust_cfa_offset 264
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
      movaps %xmm\number, 16 * \number(%rsp)
      .cfi_rel_offset %xmm\number, 16 * \number
    .endr
    # Lanes share the x87 stack, so a lane with a non-empty x87 stack is not suspended.
    fnstsw %ax
    test $0x3800, %ax
    jnz 1f
    lea 384(%rsp), %rdi
    mov %rsp, %rsi
    call dbgtest_pause_lane
  1:
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
      movaps 16 * \number(%rsp), %xmm\number
      .cfi_restore %xmm\number
    .endr
    add $264, %rsp
    .cfi_adjust_cfa_offset -264
    mov %ebx, %eax
    add $0x7f, %al
    sahf
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rbx
      dbgtest_pop \register
    .endr
    # The scheduler or a debugger may have changed the copies.
    mov 16(%rsp), %rbp
    mov 24(%rsp), %rax
    mov %rax, -8(%rbp)
    mov 8(%rsp), %rax
    mov %rax, -16(%rbp)
    mov (%rsp), %rax
    .cfi_restore_state
    .cfi_restore %rax
    lea -16(%rbp), %rsp
    .cfi_def_cfa %rsp, 16
    dbgtest_pop rbp
    # The processor would predict a return to the previous lane's next yield point.
    lea 8(%rsp), %rsp
    .cfi_def_cfa_offset 0
    jmp *-8(%rsp)
  dbgtest_end dbgtest_pause
  # The name that yield points call. A shared object has a private definition.
  .globl dbgtest_yield
  .set dbgtest_yield, dbgtest_pause
  .popsection
)");

namespace dbgtest {
namespace waves {
namespace {

constexpr unsigned yield_point_size = 5;
constexpr unsigned address_bits = 47;

// The yield points of the loaded images.
class YieldPointTable {
  struct ImageRanks {
    uintptr_t start_address, end_address;
    ImageRanks *next;
    // Indexed by offset / 4. A yield point has five bytes, so each has a distinct element.
    uint32_t ranks[];
  };
  // The most recent image is first, and hides an unloaded image at the same address.
  ImageRanks *images = nullptr;

  static uintptr_t resolve_address(const int32_t &field) { return uintptr_t(&field) + field; }

 public:
  // Adds the yield points of one image. Returns whether the allocation succeeded.
  bool add_entries(Range<const YieldPoint> entries) {
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const YieldPoint &entry : entries) {
      if (resolve_address(entry.code) < start) start = resolve_address(entry.code);
      if (resolve_address(entry.code) >= end) end = resolve_address(entry.code) + yield_point_size;
    }
    if (!end) return true;
    auto *image = static_cast<ImageRanks *>(calloc(sizeof(ImageRanks) + end - start, 1));
    if (!image) return false;
    image->start_address = start;
    image->end_address = end;
    image->next = images;
    for (const YieldPoint &entry : entries)
      image->ranks[(resolve_address(entry.code) - start) / 4] = resolve_address(entry.rank) - start;
    images = image;
    return true;
  }

  // Returns the rank of the yield point whose return address is `pc`.
  uintptr_t get_rank(uintptr_t pc) const {
    const uintptr_t code = pc - yield_point_size;
    for (const ImageRanks *image = images; image; image = image->next) {
      if (code >= image->start_address && code < image->end_address)
        return image->start_address + image->ranks[(code - image->start_address) / 4];
    }
    return code;
  }
} yield_points;

// Makes a lane's call through a pointer to one of `functions` fault. Returns whether the allocation
// succeeded.
bool forbid_indirect_calls(Range<const uintptr_t> functions) {
  uintptr_t start = UINTPTR_MAX, end = 0;
  for (uintptr_t function : functions) {
    if (function < start) start = function;
    if (function >= end) end = function + 1;
  }
  if (!end) return true;
  bool *is_entry = static_cast<bool *>(calloc(end - start, 1));
  if (!is_entry) return false;
  for (uintptr_t function : functions) is_entry[function - start] = true;
  dbgtest_host_code = {start, end - start, is_entry};
  return true;
}

// Returns the stack pointer from which dbgtest_switch starts a lane on the stack below `top`.
void *create_initial_context(char *top) {
  constexpr unsigned saved_registers = 6;
  uintptr_t *context = (uintptr_t *)top - 1 - saved_registers;
  memset(context, 0, saved_registers * sizeof *context);
  context[saved_registers] = uintptr_t(dbgtest_start_lane);
  return context;
}

inline __attribute__((always_inline)) const char *get_stack_pointer() {
  const char *stack_pointer;
  asm volatile("mov %%rsp, %0" : "=r"(stack_pointer));
  return stack_pointer;
}

// Equivalent to memset, but uses no stack.
inline __attribute__((always_inline)) void fill_memory(Range<char> range, uint8_t byte) {
  size_t size = range.get_size();
  asm volatile("rep stosb" : "+D"(range.first), "+c"(size) : "a"(byte) : "memory");
}

// Makes the running lane fill `range` with `byte` after dbgtest_pause has returned to `caller`, so
// that `range` may include the frame of dbgtest_pause.
void fill_on_resume(DbgtestCaller &caller, Range<char> range, uint8_t byte) {
  dbgtest_stack_fill = {uintptr_t(range.first), range.get_size(), byte, caller.pc};
  caller.pc = uintptr_t(dbgtest_fill_stack);
}

// Inlined, so that a suspended lane has the same frames whenever a debugger stops its thread.
inline __attribute__((always_inline)) void futex(uint32_t *word, int operation, uint32_t value) {
  invoke_syscall(SYS_futex, long(word), operation, value);
}

// The register state of a thread that a signal interrupted.
class SignalContext {
  mcontext_t &context;

 public:
  explicit SignalContext(void *signal_context)
      : context(((ucontext_t *)signal_context)->uc_mcontext) {}

  char *get_stack_pointer() const { return (char *)context.gregs[REG_RSP]; }

  void *get_pc() const { return (void *)context.gregs[REG_RIP]; }

  // Returns whether the instruction is ud2, which __builtin_trap generates.
  bool is_at_trap() const { return !memcmp(get_pc(), "\x0f\x0b", 2); }

  // Makes the thread yield when the handler returns, as if the faulting instruction were a call.
  void redirect_to_yield() {
    greg_t &pc = context.gregs[REG_RIP], &sp = context.gregs[REG_RSP];
    // A yield point has already pushed the return address.
    if (pc != greg_t(dbgtest_pause)) *(greg_t *)(sp -= sizeof pc) = pc;
    pc = greg_t(dbgtest_pause);
    context.fpregs->swd = context.fpregs->ftw = 0;
  }
};

}  // namespace
}  // namespace waves
}  // namespace dbgtest
