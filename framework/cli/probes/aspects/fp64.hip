// Whether kernels compute in double precision.
#include "../gpu.h"

__global__ void add(double *sum, double small) { *sum = 1.0 + small; }

int main() {
  double *on_device, sum = 0;
  TRY(API(Malloc)(&on_device, sizeof sum));
  add<<<1, 1>>>(on_device, 1e-12);
  TRY(API(GetLastError)());
  TRY(API(Memcpy)(&sum, on_device, sizeof sum, API(MemcpyDeviceToHost)));
  return sum == 1.0 + 1e-12 ? present : absent;
}
