// Lets a probe be built as HIP or as CUDA.
#pragma once
#ifdef __CUDACC__
#define API(name) cuda##name
#else
#include <hip/hip_runtime.h>
#define API(name) hip##name
#endif
#include <stdio.h>

enum { present = 0, broken = 1, absent = 77 };

#define TRY(call) \
  if (API(Error_t) error = (call)) return fprintf(stderr, "%s: %s\n", #call, API(GetErrorString)(error)), broken
