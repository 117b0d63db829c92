// Triggers the fault that argv[1] selects, and prints the error that the runtime reports.
#include "portable.h"

// These standard headers must be compatible with the CPU device's headers.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <memory>
#include <string>
#include <thread>
using namespace std;

__global__ void store(int *out) { *out = min(1, int(sqrt(4.0f))); }
__global__ void fail_assertion() { assert(threadIdx.x != 2); }
__global__ void spin(volatile int *flag) {
  while (*flag == 0) {
  }
}

int main(int, char **arguments) {
  string scenario = arguments[1];
  int *device, local = 0;
  // The device process must outlive the thread that forked it.
  thread([&] { CHECK_API(Malloc(&device, sizeof local)); }).join();
  if (scenario == "host-reads-device") return *(volatile int *)device;
  if (scenario == "exit-while-running") {
    spin<<<1, 1>>>(device);
    return 0;
  }
  fail_assertion<<<1, dim3(1, 1, 65)>>>();
  CHECK(API(GetLastError)() == SELECT(hipSuccess, cudaErrorInvalidConfiguration));
  if (scenario == "overrun") store<<<1, 1>>>(device + 1024);
  if (scenario == "device-writes-host") store<<<1, 1>>>(&local);
  if (scenario == "assert") fail_assertion<<<1, 4>>>();
  CHECK_API(GetLastError());
  API(Error_t) error = API(DeviceSynchronize)();
  CHECK(API(Malloc)(&device, sizeof local) == error);
  CHECK_API(DeviceReset());
  CHECK_API(Malloc(&device, sizeof local));
  store<<<1, 1>>>(device);
  CHECK_API(Memcpy(&local, device, sizeof local, API(MemcpyDeviceToHost)));
  printf("%s, then %d\n", API(GetErrorName)(error), local);
}
