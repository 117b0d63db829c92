// dbgtest:
//   test step_over:
//     run to gpu @call
//     focus thread(5)
//     step over to @share
//     expect $thread.x == 5
//     expect lanes here == $wave_size
//     expect doubled == 10
//     focus thread(9)
//     expect doubled == 18
//     step over to @barrier
//     step over to @shuffle
//     step over to @test
//     expect $thread.x == 9
//     expect other == 16
//     step over to @odd
//     expect lanes here == $wave_size / 2
//     step over to @store
//     expect lanes here == $wave_size
//     continue to exit 0
//   test step_over_untaken_branch:
//     run to gpu @test
//     focus thread(2)
//     step over to @store
//     focus thread(3)
//     expect other == -4
//   test step_over_barrier_in_last_wave:
//     run to gpu @barrier if "threadIdx.x == 127"
//     step over to @shuffle
//     expect $thread.x == 127
//     continue to exit 0
//   test step_into_and_out:
//     run to gpu @call
//     focus thread(6)
//     step into twice
//     expect lanes here == $wave_size
//     expect backtrace == [twice at @twice, exchange_values at @call]
//     frame exchange_values
//     expect id == 6
//     frame 0
//     step out returning 12
//     expect backtrace == [exchange_values at @call]
//     expect $thread.x == 6
//     expect lanes here == $wave_size
//     continue to exit 0
//   test step_into_past_intrinsics_and_through_pointer:
//     run to gpu @shuffle
//     step into twice
//     expect backtrace == [twice at @twice, exchange_values at @shuffle]
//     expect lanes here == $wave_size
//     continue to gpu @odd
//     step into negate
//     expect backtrace == [negate at @negate, exchange_values at @odd]
//   test step_onto_breakpoint:
//     break gpu @share as share
//     run to gpu @call
//     focus thread(4)
//     step over to @share
//     expect $thread.x == 4
//     continue to share
//     expect $thread.x == $wave_size
//   test instruction:
//     run to gpu @share
//     focus thread(3)
//     capture start = register pc
//     step instruction
//     expect register pc > $start
//     expect backtrace == [exchange_values at @share]
//     focus thread(4)
//     expect register pc == $start
//     focus thread(3)
//     for i in 0..12:
//       step instruction
//       expect $thread.x == 3
//     continue to exit 0
//   test calls_and_registers:
//     run to gpu @share
//     focus thread(3)
//     expect twice(threadIdx.x) == 6
//     set register r15 = 77
//     focus thread(4)
//     set register r15 = 88
//     step over to @barrier
//     focus thread(3)
//     expect register r15 == 77
//     continue to exit 0
//   test instruction_then_line:
//     run to gpu @call
//     step instruction
//     step over to @share
//     expect lanes here == $wave_size
//     continue to exit 0
//   test host_step_over_device_startup:
//     run to host @allocate
//     step over to @launch
//     expect gpu target
//     step over to @copy
//     step instruction
//     expect at @copy
//     continue to exit 0
// end
#include <hip/hip_runtime.h>

// Clang allocates a four-byte frame for `twice`, which misaligns the stack pointer.
__device__ __noinline__ int twice(int value) {
  return 2 * value;  // @twice
}

__device__ int negate(int value) {
  return -value;  // @negate
}
__device__ int (*negate_pointer)(int) = negate;

__global__ void exchange_values(int *out) {
  __shared__ int shared_values[128];
  int id = threadIdx.x;
  int doubled = twice(id);  // @call
  shared_values[id] = doubled;  // @share
  __syncthreads();  // @barrier
  int other = twice(__shfl_xor(shared_values[id], 1)) / 2;  // @shuffle
  if (id % 2) {  // @test
    other = negate_pointer(other);  // @odd
  }
  out[id] = other;  // @store
}

int main() {
  int *out, results[128];
  hipError_t status = hipMalloc(&out, sizeof results);  // @allocate
  exchange_values<<<1, 128>>>(out);  // @launch
  status = hipMemcpy(results, out, sizeof results, hipMemcpyDeviceToHost);  // @copy
  for (int id = 0; id < 128; id++) {
    if (results[id] != (id % 2 ? -2 : 2) * (id ^ 1)) return 1;
  }
  return status;
}
