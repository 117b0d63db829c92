// Fails only where the debugger cannot stop in kernels at all.
// dbgtest:
//   language hip, cuda
//   run to gpu @store
//   expect gpu target
//   continue to exit 0
// end
#include "../gpu.h"

__global__ void store(int *out) {
  *out = 1;  // @store
}

int main() {
  int *out;
  TRY(API(Malloc)(&out, sizeof *out));
  store<<<1, 1>>>(out);
  TRY(API(GetLastError)());
  TRY(API(DeviceSynchronize)());
  return 0;
}
