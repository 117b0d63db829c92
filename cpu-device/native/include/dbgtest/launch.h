// Kernel launches. The rewriter converts `kernel<<<config>>>(arguments)` to
//
//   (dbgtest::push_launch_config(config), kernel(arguments))
//
// In host code, `kernel` is a stub that jumps to the `submit` function of the kernel's signature.
#pragma once

#include "kernel.h"

#ifdef __HIPCC__
#define DBGTEST_HAS_INDEPENDENT_LANES false
#else
#define DBGTEST_HAS_INDEPENDENT_LANES true
#endif

namespace dbgtest {

void push_launch_config(dim3 blocks, dim3 threads, size_t shared_bytes = 0,
                        Stream *stream = nullptr, unsigned wave_size = DBGTEST_WAVE_SIZE,
                        bool has_independent_lanes = DBGTEST_HAS_INDEPENDENT_LANES);

DBGTEST_INTERNAL LaunchConfig create_launch_config(dim3 blocks, dim3 threads, size_t shared_bytes,
                                                   Stream *stream, bool is_cooperative = false) {
  return {blocks,        threads, shared_bytes, stream, DBGTEST_WAVE_SIZE,
          DBGTEST_HAS_INDEPENDENT_LANES, is_cooperative};
}

// Whether the calling convention passes a T by value, as opposed to the address of a temporary.
template <class T>
constexpr bool is_passed_by_value =
    __is_trivially_constructible(T, T &&) &&
    (__is_trivially_constructible(T, const T &) || !__is_constructible(T, const T &));

// Converts a parameter of type T to bytes and back without calling a constructor, as a GPU runtime
// does. `Passed` is the type that the calling convention passes.
template <class T, bool = is_passed_by_value<T>> struct Parameter {
  using Stored = T;
  using Passed = T;
  DBGTEST_INTERNAL static void *get_address(T &argument) { return (void *)&(char &)argument; }
  // A call would leave its frame where the kernel's uninitialized variables are, over the fill.
  __attribute__((always_inline)) DBGTEST_INTERNAL static T &&load(void *address) {
    return static_cast<T &&>(*(T *)address);
  }
};
template <class T> struct Parameter<T, false> {
  struct Stored {
    alignas(T) char bytes[sizeof(T)];
    __attribute__((always_inline)) DBGTEST_INTERNAL operator void *() { return bytes; }
  };
  using Passed = void *;
  DBGTEST_INTERNAL static void *get_address(void *argument) { return argument; }
  __attribute__((always_inline)) DBGTEST_INTERNAL static Stored load(void *address) {
    return *(Stored *)address;
  }
};
template <class T> struct Parameter<T &, true> : Parameter<T *> {};
template <class T> struct Parameter<T &&, true> : Parameter<T *> {};

template <unsigned... index> struct Indices {};
template <unsigned count, unsigned... index>
struct MakeIndices : MakeIndices<count - 1, count - 1, index...> {};
template <unsigned... index> struct MakeIndices<0, index...> {
  using Type = Indices<index...>;
};

template <class IndexList, class... P> struct SignatureFunctions;
template <unsigned... index, class... P> struct SignatureFunctions<Indices<index...>, P...> {
  DBGTEST_INTERNAL static void submit(typename P::Passed... arguments) {
    void *addresses[] = {P::get_address(arguments)..., nullptr};
    launch_called_kernel(addresses);
  }
  DBGTEST_INTERNAL static void invoke(void (*function)(), void **arguments) {
    ((void (*)(typename P::Passed...))function)(P::load(arguments[index])...);
  }
};

// The rewriter makes each kernel reference `SignatureOf<the kernel's type>::value`.
template <class Function> struct SignatureOf;
template <class... T> struct SignatureOf<void(T...)> {
  static const ParameterLayout parameters[sizeof...(T) + 1];
  static const struct Value {
    void (*submit)(typename Parameter<T>::Passed...);
    void (*invoke)(void (*)(), void **);
    size_t parameter_count;
    const ParameterLayout *parameters;
  } value;
  using Functions = SignatureFunctions<typename MakeIndices<sizeof...(T)>::Type, Parameter<T>...>;
};
template <class... T>
const ParameterLayout SignatureOf<void(T...)>::parameters[sizeof...(T) + 1] = {
    {sizeof(typename Parameter<T>::Stored), alignof(typename Parameter<T>::Stored)}...};
// `Value` has the layout of Signature. A cast of `submit` would not be a constant expression.
template <class... T>
const typename SignatureOf<void(T...)>::Value SignatureOf<void(T...)>::value = {
    Functions::submit, Functions::invoke, sizeof...(T), parameters};

}  // namespace dbgtest

#define DBGTEST_LAUNCH_FUNCTION(name, is_cooperative)                                           \
  template <class Function>                                                                     \
  DBGTEST_INTERNAL DBGTEST_CALL(name)(Function * function, dim3 blocks, dim3 threads,           \
                                      void **arguments, size_t shared_bytes = 0,                \
                                      DBGTEST_API(Stream_t) stream = nullptr) {                 \
    return DBGTEST_API(Error_t)(dbgtest::launch_kernel(                                         \
        dbgtest::create_launch_config(blocks, threads, shared_bytes, stream, is_cooperative),   \
        (const void *)function, arguments));                                                    \
  }
DBGTEST_LAUNCH_FUNCTION(LaunchKernel, false)
DBGTEST_LAUNCH_FUNCTION(LaunchCooperativeKernel, true)

#ifdef __HIPCC__
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define hipLaunchKernelGGL(kernel, blocks, threads, shared_bytes, stream, ...) \
  kernel<<<(blocks), (threads), (shared_bytes), (stream)>>>(__VA_ARGS__)
#endif
