#include <hip/hip_runtime.h>

__global__ void branch(int *out) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id % 2) {
    out[id] = 1;  // @odd
  } else {
    out[id] = 2;  // @even
  }
}

int main() {
  int *out;
  if (hipMalloc(&out, 200 * sizeof(int)) != hipSuccess) return 2;
  branch<<<2, 100>>>(out);
  return hipDeviceSynchronize() != hipSuccess;
}
