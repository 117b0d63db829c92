// dbgtest:
//   language hip, cuda
//   test arms:
//     for each of 10 lanes reaching gpu @taken:
//       expect t % 3 == 0
//       expect value == $thread.x * 2
//   test other_arm:
//     run to gpu @not_taken
//     expect lanes here == 20
//     focus thread(29)
//     expect value == -29
//   test reconvergence:
//     run to gpu @taken
//     expect lanes here == 10
//     continue to gpu @joined
//     expect lanes here == 30
//   test lanes_leave_a_loop:
//     break gpu @body as body
//     run to body
//     expect lanes here == 20
//     continue to body
//     expect lanes here == 10
//     focus thread(2)
//     expect round == 1
//     continue to exit 0
// end
#include "gpu.h"

__global__ void branch(int *out) {
  int t = threadIdx.x;
  if (t >= 30) return;
  int value;
  if (t % 3 == 0) {
    value = t * 2;
    out[t] = value;  // @taken
  } else {
    value = -t;
    out[t] = value;  // @not_taken
  }
  __syncthreads();
  out[t] += value;  // @joined
  for (int round = 0; round < t % 3; round++) {
    out[t] += round + t;  // @body
  }
}

int main() {
  int *out = device_array<int>(32);
  branch<<<1, 32>>>(out);
  return fetch(out + 3) != 12;
}
