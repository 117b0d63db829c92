// The tables that describe the executable, a shared library or a code object to the runtime.
// `src/toolchain/image.rs` writes the same layouts.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace dbgtest {

template <class T> struct Range {
  T *first, *last;

  T *begin() const { return first; }
  T *end() const { return last; }
  size_t get_size() const { return last - first; }
  bool contains(const void *address) const { return address >= first && address < last; }
};

struct Signature;

struct Kernel {
  const Signature *signature;
  // The function that host code calls, or null in a code object.
  const void *stub;
  // Null if only the host pass defines the kernel.
  void (*function)();
  const char *name;

  size_t get_argument_size() const;
  // Copies the object that each element of `arguments` points to into `buffer`, which has
  // get_argument_size() bytes.
  void pack_arguments(void **arguments, char *buffer) const;
};

// A __device__, __constant__ or __managed__ variable.
struct Variable {
  char *address;
  size_t size;
  const char *name;
};

// Each field is a self-relative address.
struct YieldPoint {
  int32_t code;
  int32_t rank;  // lanes with the lowest rank run first
};

struct Image {
  // These four ranges consist of whole pages.
  Range<char> host_data, host_bss, host_constants, managed;
  // The __shared__ variables.
  Range<char> shared;
  Range<const Kernel> kernels;
  Range<const Variable> variables;
  Range<const YieldPoint> yield_points;
  // The functions of the host code in HIP and CUDA sources.
  Range<const uintptr_t> host_functions;
  // The constructors and destructors of a shared library's host code. Null in other images.
  Range<void (*)()> initializers, finalizers;
};

}  // namespace dbgtest

// The executable's image.
extern "C" const dbgtest::Image dbgtest_image;
