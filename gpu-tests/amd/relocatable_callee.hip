#include <hip/hip_runtime.h>

__device__ int negate(int value) {
  return -value;  // @callee
}
