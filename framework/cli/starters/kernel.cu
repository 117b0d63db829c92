// dbgtest:
//   run to host @launch
//   expect count == 8
//   continue to gpu @store
//   expect gpu target
//   expect lanes here == 8
//   focus thread(3)
//   expect square == 9
//   continue to exit 0
// end
#include <cuda_runtime.h>

__global__ void squares(int *out) {
  int square = threadIdx.x * threadIdx.x;
  out[threadIdx.x] = square;  // @store
}

int main() {
  int count = 8, *out;
  if (cudaMalloc(&out, count * sizeof *out) != cudaSuccess) return 1;
  squares<<<1, count>>>(out);  // @launch
  return cudaDeviceSynchronize() != cudaSuccess;
}
