// Lanes that share data: shuffles, barriers, dynamic shared memory and atomics.
// dbgtest:
//   language hip, cuda
//   test shuffle:
//     for 8 sampled of 128 lanes reaching gpu @shuffled:
//       expect next == $thread.x + min(1, $wave_size - 1 - $lane)
//   test after_a_barrier:
//     run to gpu @after_barrier
//     expect opposite == 127 - $thread.x
//     expect memory shared i32[2] at "&slots[126]" == [126, 127]
//   test atomic_sum:
//     run to gpu @summed
//     expect lanes here == 1
//     expect *total == 127 * 128 / 2
//     continue to exit 0
//     expect output contains "the device counted 8128"
//   test watchpoint:
//     run to gpu @summed
//     watch total[1] as copy
//     continue to copy
//     expect total[1] == 8128
//     delete copy
//     continue to exit 0
// end
#include "gpu.h"

__global__ void reduce(int *total) {
  extern __shared__ int dynamic[];
  int *slots = dynamic;
  int t = threadIdx.x;
  int next = SHUFFLE_DOWN(t, 1);
  slots[t] = next < 0 ? next : t;  // @shuffled
  __syncthreads();
  int opposite = slots[127 - t];
  atomicAdd(total, opposite + slots[0]);  // @after_barrier
  __syncthreads();
  if (t == 0) {
    total[1] = total[0];  // @summed
    printf("the device counted %d\n", total[1]);
  }
}

int main() {
  int *total = device_array<int>(2);
  reduce<<<1, 128, 128 * sizeof(int)>>>(total);
  require(GPU(DeviceSynchronize)());
  return fetch(total) != 8128;
}
