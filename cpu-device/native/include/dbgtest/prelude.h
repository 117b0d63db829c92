// Included before every HIP and CUDA source that is built for the CPU device. The C++ standard
// library is omitted, because every included line adds to the compile time of each test.
#pragma once

// Without this macro, libstdc++'s <math.h> includes all of <cmath>.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <stdlib.h>
#undef _GLIBCXX_INCLUDE_NEXT_C_HEADERS

// The runtime's replacement aborts only the kernel when a lane fails an assertion.
#define __assert_fail dbgtest_assert_fail
#include <assert.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

// DBGTEST_INTERNAL marks the functions of these headers, which a debugger should step over.
#ifdef __clang__
#define DBGTEST_INTERNAL __attribute__((nodebug)) inline
#else
#define DBGTEST_INTERNAL __attribute__((artificial)) inline
#endif

// A launch calls a stub instead of the kernel, so a compiler must not analyze the kernel's body on
// behalf of a caller.
#ifndef __clang__
#define __global__ __global__ __attribute__((noipa))
#elif defined(DBGTEST_OPAQUE_KERNELS)
#define __global__ __global__ __attribute__((noinline, used, optnone))
#else
#define __global__ __global__ __attribute__((noinline, used))
#endif

// The rewriter handles these specifiers, __shared__ and __noinline__ after preprocessing, because
// the replacement depends on the surrounding tokens.
#define __host__ __host__
#define __device__ __device__
#define __constant__ __constant__
#define __grid_constant__
#define __managed__ __attribute__((section("dbgtest_managed")))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

namespace dbgtest {
// Equivalent to std::enable_if and std::enable_if_t.
template <bool, class T> struct EnableIf {};
template <class T> struct EnableIf<true, T> {
  using Type = T;
};
template <bool condition, class T> using EnableIfType = typename EnableIf<condition, T>::Type;
// T, in a context that is excluded from template argument deduction.
template <class T> using NonDeduced = EnableIfType<true, T>;
}  // namespace dbgtest

#include "dim3.h"
#include "vectors.h"

#include "api.h"
#include "arithmetic.h"
#include "atomics.h"
#include "lanes.h"
#include "launch.h"
#include "overloads.h"

#include "builtins.h"
#include "device.h"
#include "memory.h"
#include "rounding.h"

#include "graphs.h"
#include "textures.h"

#ifdef __HIPCC__
#include "modules.h"
#include "virtual_memory.h"
#endif
