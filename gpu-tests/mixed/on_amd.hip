#include <hip/hip_runtime.h>

__global__ void hip_kernel(int *out, int from_hip) {
  *out = from_hip;  // @hip
}

int run_hip() {
  int *out, result = 0;
  if (hipMalloc(&out, sizeof *out) != hipSuccess) return 0;
  hip_kernel<<<1, 1>>>(out, 1);
  return hipMemcpy(&result, out, sizeof result, hipMemcpyDeviceToHost) == hipSuccess ? result : 0;
}
