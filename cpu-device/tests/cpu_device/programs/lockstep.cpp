// Kernels whose results depend on how lanes are scheduled. A failed check faults its kernel.
#include <assert.h>
#include <string.h>

#include "portable.h"

using Mask = unsigned long long;

__device__ int count_bits(Mask lanes) { return __builtin_popcountll(lanes); }
__device__ __noinline__ int count_active_lanes() { return count_bits(__activemask()); }

__device__ __noinline__ int descend(int depth) {
  if (depth == 0)
    return 0;
  return descend(depth - 1) + 1;
}

__global__ void reconverge() {
  int lane = threadIdx.x % warpSize;
  if (lane % 4 == 0) {
    assert(count_active_lanes() == warpSize / 4);
  } else {
    assert(count_active_lanes() == warpSize - warpSize / 4);
  }
  assert(count_active_lanes() == warpSize);
  for (int iteration = 0; iteration < lane; iteration++)
    assert(count_active_lanes() == warpSize - 1 - iteration);
  assert(count_active_lanes() == warpSize);
  int depth = descend(lane % 5);
  assert(depth == lane % 5 && count_active_lanes() == warpSize);
  // The loop exceeds a wave's time slice, so the other lanes wait for several slices.
  volatile int work = 0;
  while (lane == 3 && work < 5000)
    work = work + 1;
  assert(count_active_lanes() == warpSize);
  if (lane >= 5)
    return;
  assert(count_active_lanes() == 5);
}

__device__ __noinline__ void increment(volatile int *count) { *count = *count + 1; }

// For each construct below, some compiler places the reconvergence point before a predecessor.
__global__ void reconverge_out_of_order() {
  int lane = threadIdx.x, iteration = 0;
  volatile int counter = 0, iteration_count = 3;
  while (iteration < iteration_count) {
    assert(count_active_lanes() == warpSize);
    iteration++;
    if (lane % 2)
      continue;
    increment(&counter);
  }
  for (int inner = 0; inner < lane % 4; inner++)
    increment(&counter);
  assert(count_active_lanes() == warpSize);
  for (iteration = 0; iteration < iteration_count; iteration++) {
    switch ((lane + iteration) % 8) {
      case 0: increment(&counter);  // fall through
      case 1: assert(count_active_lanes() == warpSize / 4); break;
      case 2: counter = 2; break;
      case 3: continue;
      case 4: counter = 7; break;
      case 5: increment(&counter); break;
    }
    assert(count_active_lanes() == warpSize - warpSize / 8);
  }
  if (__builtin_expect(lane == 1, 0))
    increment(&counter);
  assert(count_active_lanes() == warpSize);
}

// Correct only if every lane finishes a line before any lane starts the next line.
__global__ void rotate() {
  __shared__ volatile int slots[64];
  int lane = threadIdx.x;
  slots[lane] = lane;
  for (int iteration = 1; iteration <= 3; iteration++) {
    int neighbor_value = slots[(lane + warpSize - 1) % warpSize];
    slots[lane] = neighbor_value;
  }
  assert(slots[lane] == (lane + warpSize - 3) % warpSize);
}

__device__ __noinline__ long double divide_by_three(long double value) {
  return value / 3;
}

// Each lane has private registers, flags and x87 stack.
__global__ void preserve_registers() {
  double sum = 0;
  float product = 1;
  for (int iteration = 0; iteration < 4; iteration++) {
    sum += threadIdx.x * 0.5;
    product *= threadIdx.x < 9
                   ? 2.0f
                   : 3.0f;
  }
  assert(sum == threadIdx.x * 2 && product == (threadIdx.x < 9 ? 16 : 81));
  assert(divide_by_three(threadIdx.x * 3) == threadIdx.x);
}

__global__ void partial_wave() {
  if (threadIdx.x == 1)
    return;
  int expected = threadIdx.x < warpSize ? warpSize - 1 : 7;
  assert(count_active_lanes() == expected);
  assert(__syncthreads_count(1) == warpSize + 6);
}

// The first wave waits for the last wave, while its other lanes wait for the spinning lane.
__global__ void wait_for_wave() {
  __shared__ volatile int flag;
  flag = 0;
  __syncthreads();
  if (threadIdx.x == 0)
    while (!flag);
  if (threadIdx.x == blockDim.x - 1)
    flag = 1;
  assert(count_active_lanes() == warpSize);
}

#ifndef __HIPCC__
__device__ int lock, total;

__global__ void contend_for_lock() {
  while (atomicCAS(&lock, 0, 1) != 0);
  int before = total;
  total = before + 1;
  atomicExch(&lock, 0);
  __syncthreads();
  assert(total == blockDim.x);
}

// The waiting lane counts iterations, so its state never repeats.
__global__ void count_while_waiting() {
  __shared__ volatile int flag;
  flag = 0;
  volatile long iteration_count = 0;
  if (threadIdx.x == 0)
    while (!flag) iteration_count = iteration_count + 1;
  flag = 1;
}

__global__ void shuffle_across_branches() {
  int other;
  if (threadIdx.x % 2) {
    other = __shfl_xor_sync(~0u, 100 + (int)threadIdx.x, 1);
  } else {
    other = __shfl_xor_sync(~0u, 200 + (int)threadIdx.x, 1);
  }
  assert(other == (threadIdx.x % 2 ? 199 : 101) + threadIdx.x);
}
#endif

// Every lane loads before any lane stores, even within one line.
__global__ void scan_without_barriers() {
  __shared__ volatile int sums[2 * warpSize], counter;
  volatile int *sum = sums + warpSize + threadIdx.x;
  sum[-warpSize] = 0;
  sum[0] = 1;
  for (int distance = 1; distance < warpSize; distance *= 2)
    sum[0] = sum[0] + sum[-distance];
  assert(sum[0] == int(threadIdx.x) + 1);
  counter = 0;
  counter = 3 * counter + 1, counter = 3 * counter + 1;
  assert(counter == 4);
}

__device__ __noinline__ int overflow(volatile int *caller_frame) {
  volatile int frame[64] = {*caller_frame};
  return *caller_frame ? overflow(frame) + 1 : 0;
}

__global__ void trigger_fault(char scenario, int zero) {
  volatile int one = 1;
  if (threadIdx.x != 5) return;
  if (scenario == 's') overflow(&one);
  if (scenario == 'c') ((void (*)())(size_t)zero)();
  if (scenario == 'd') one = 7 / zero;
  if (scenario == 't') __builtin_trap();
  if (scenario == 'a') abort();
}

#define RUN(kernel, blocks, threads) \
  kernel<<<blocks, threads>>>();     \
  CHECK_API(DeviceSynchronize())

int main() {
  RUN(reconverge, 2, 2 * warpSize);
  RUN(reconverge_out_of_order, 1, warpSize);
  RUN(rotate, 1, warpSize);
  RUN(scan_without_barriers, 1, warpSize);
  RUN(preserve_registers, 1, 40);
  RUN(partial_wave, 2, warpSize + 7);
  RUN(wait_for_wave, 2, 3 * warpSize);
#ifndef __HIPCC__
  RUN(contend_for_lock, 1, 2 * warpSize);
  RUN(count_while_waiting, 1, 2);
  RUN(shuffle_across_branches, 1, warpSize);
#endif
  // The device process survives each fault, and one lane can overflow its stack twice.
  for (const char *scenario = "sscdtaa"; *scenario; scenario++) {
    trigger_fault<<<1, 8>>>(*scenario, 0);
    CHECK(API(DeviceSynchronize)() == (strchr("sc", *scenario) ? API(ErrorIllegalAddress) : API(ErrorLaunchFailure)));
    CHECK_API(DeviceReset());
    RUN(rotate, 1, warpSize);
  }
  puts("all ran");
}
