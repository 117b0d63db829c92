// Whether the host and kernels can share managed memory.
#include "../gpu.h"

__global__ void increment(int *shared) { ++*shared; }

int main() {
#ifdef __CUDACC__
  cudaDeviceProp device;
#else
  hipDeviceProp_t device;
#endif
  TRY(API(GetDeviceProperties)(&device, 0));
  if (!device.managedMemory) return absent;
  int *shared;
  TRY(API(MallocManaged)(&shared, sizeof *shared));
  *shared = 1;
  increment<<<1, 1>>>(shared);
  TRY(API(DeviceSynchronize)());
  return *shared == 2 ? present : broken;
}
