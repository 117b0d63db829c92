// Checks that host code and device code are compiled separately, and that a kernel cannot access
// host memory. Prints "all ran" only if every check passes.
#include "sides.h"

#include <new>

#define CHECK_KERNEL(expected, ...)     \
  do {                                  \
    *result = 0;                        \
    __VA_ARGS__;                        \
    CHECK_API(DeviceSynchronize());     \
    CHECK(*result == (expected));       \
  } while (0)

__host__ __device__ inline int get_inline_side() { return CURRENT_SIDE; }
template <class T> __host__ __device__ T get_template_side() { return CURRENT_SIDE; }
__host__ __device__ int get_side() { return CURRENT_SIDE; }

struct Base {
  __host__ __device__ virtual ~Base() {}
  __host__ __device__ virtual int get_side() = 0;
};
struct Derived : Base {
  __host__ __device__ int get_side() override { return CURRENT_SIDE; }
};

template <class Function> __global__ void store_value(int *result, Function function) {
  *result = function();
}

// The body is empty in the host pass.
extern "C" __global__ void store_on_device([[maybe_unused]] int *result, [[maybe_unused]] int value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  *result = value;
#endif
}

__device__ int (*device_pointer)() = get_side;
static __device__ int static_counter = 100;
__device__ alignas(16) int device_table[5];
static __global__ void store_static_counter(int *result) { *result = static_counter++; }

__device__ int count_calls() {
  static int call_count;
  return ++call_count;
}

static int copy_count;
struct Counted {
  int value;
  explicit Counted(int value) : value(value) {}
  Counted(const Counted &other) : value(other.value) { copy_count++; }
};
__global__ void increment_argument(int *result, Counted counted) { *result = ++counted.value; }

static void test_sides(int *result) {
  auto sum_sides = [] __host__ __device__() {
    Derived derived;
    Base *volatile base = &derived;
    return get_inline_side() + get_template_side<int>() + get_side() + get_library_side() +
           base->get_side() + CURRENT_SIDE;
  };
  CHECK(sum_sides() == 6 * host_side);
  CHECK_KERNEL(6 * device_side, store_value<<<1, 1>>>(result, sum_sides));
  CHECK_KERNEL(device_side, store_library_side<<<1, 1>>>(result));
  CHECK_KERNEL(2 * device_side, store_value<<<1, 1>>>(result, [] __device__() {
                 return device_pointer() + get_library_device_side();
               }));
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  CHECK_KERNEL(7, store_on_device<<<1, 1>>>(result, 7));
#endif
}

static void test_variables(int *result) {
  int value = 31;
  CHECK_API(MemcpyToSymbol(library_counter, &value, sizeof value));
  CHECK_KERNEL(31, store_value<<<1, 1>>>(result, [] __device__() { return library_counter; }));
  CHECK_KERNEL(100, store_static_counter<<<1, 1>>>(result));
  CHECK_KERNEL(200, launch_library_static_kernel(result));
  CHECK_API(MemcpyFromSymbol(&value, static_counter, sizeof value));
  CHECK(value == 101);
  const void *table = device_table;
  CHECK_API(MemcpyToSymbol(+table, &value, sizeof value, 4 * sizeof value));
  CHECK(API(MemcpyToSymbol)(+table, &value, sizeof value, 5 * sizeof value) == API(ErrorInvalidValue));
  CHECK(API(MemcpyToSymbol)(copy_count, &value, sizeof value) == API(ErrorInvalidSymbol));
  CHECK_KERNEL(3, store_value<<<3, 1>>>(result, [] __device__() { return count_calls(); }));
  CHECK_KERNEL(5, store_value<<<1, 1>>>(result, [] __device__() {
                 int *volatile allocated = new int(5);
                 int allocated_value = *allocated;
                 delete allocated;
                 return allocated_value;
               }));

  // Each lane gets a bytewise copy of the one argument that the host constructs.
  Counted counted(8);
  CHECK_KERNEL(9, increment_argument<<<1, 4>>>(result, counted));
  CHECK(copy_count == 1);
}

int initialized_global = 1, zeroed_global;
extern const int constant_global[2] = {1, 2};
__device__ int loaded_value;
__global__ void load_value(const int *address) { loaded_value = *address; }
__global__ void load_host_global() { loaded_value = initialized_global; }

static void check_fault() {
  CHECK(API(DeviceSynchronize)() == API(ErrorIllegalAddress));
  CHECK_API(DeviceReset());
}

static void test_host_memory(const int *early_allocation) {
  static int static_local;
  static thread_local int thread_local_value;
  const int *addresses[] = {&initialized_global, &zeroed_global, constant_global,
                            &static_local,       &thread_local_value, early_allocation,
                            new int,             new int[1 << 20]};
  for (const int *address : addresses) {
    load_value<<<1, 1>>>(address);
    check_fault();
  }
  load_host_global<<<1, 1>>>();
  check_fault();
}

__global__ void call_pointer(int (*function)()) { loaded_value = function() + 1; }
__global__ void call_virtual(Base *base) { loaded_value = base->get_side() + 1; }

static void test_host_code() {
  call_pointer<<<1, 1>>>(get_side);
  check_fault();
  call_pointer<<<1, 1>>>(get_inline_side);
  check_fault();
  // The object has the host's virtual table.
  void *memory;
  CHECK_API(MallocManaged(&memory, sizeof(Derived)));
  call_virtual<<<1, 1>>>(new (memory) Derived);
  check_fault();
}

// The device process must not run this constructor.
static struct Greeter {
  Greeter() { printf("all "); }
} greeter;

int main() {
  int *early_allocation = new int, *result;
  CHECK_API(MallocManaged(&result, sizeof *result));
  test_sides(result);
  test_variables(result);
  test_host_memory(early_allocation);
  test_host_code();
  printf("ran\n");
}
