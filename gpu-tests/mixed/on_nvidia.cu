#include <cuda_runtime.h>

__global__ void cuda_kernel(int *out, int from_cuda) {
  *out = from_cuda;  // @cuda
}

int run_cuda() {
  int *out, result = 0;
  if (cudaMalloc(&out, sizeof *out) != cudaSuccess) return 0;
  cuda_kernel<<<1, 1>>>(out, 2);
  return cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost) == cudaSuccess ? result : 0;
}
