// Kernels that finish only if blocks and kernels are resident together. Prints "all ran" only if
// every check passes.
#include <assert.h>
#include <pthread.h>

#include "portable.h"
#include "variation.h"

__managed__ volatile int turn;
__managed__ int values[64];

// The blocks take turns in reverse order, and each keeps its shared memory while waiting.
template <bool counts_iterations> __global__ void take_turns() {
  extern __shared__ unsigned dynamic_values[];
  __shared__ unsigned block_index;
  block_index = blockIdx.x;
  dynamic_values[threadIdx.x] = blockIdx.x + threadIdx.x;
  for (int count = 0; threadIdx.x == 0 && turn != int(gridDim.x - 1 - blockIdx.x);)
    count += counts_iterations;
  __syncthreads();
  assert(block_index == blockIdx.x && dynamic_values[threadIdx.x] == blockIdx.x + threadIdx.x);
  if (threadIdx.x == 0) turn = turn + 1;
}

__global__ void rotate_values(int step_count) {
  // A finished block does not hold the barrier.
  if (blockIdx.x == gridDim.x - 1) return;
  for (int step = 0; step < step_count; step++) {
    int value = values[(blockIdx.x + 1) % (gridDim.x - 1)];
    dbgtest::synchronize_grid();
    values[blockIdx.x] = value;
    dbgtest::synchronize_grid();
  }
}

__global__ void wait_for_turn(int expected) {
  while (turn != expected) {
  }
  turn = expected + 1;
}

__global__ void wait_for_flag(volatile int *flag) {
  while (!*flag) {
  }
}

static void test_blocks() {
  take_turns<false><<<64, 70, 70 * sizeof(unsigned)>>>();
  CHECK_API(DeviceSynchronize());
  CHECK(turn == 64);
  turn = 0;
  take_turns<true><<<2, 1, sizeof(unsigned)>>>();
  CHECK_API(DeviceSynchronize());
  CHECK(turn == 2);

  int step_count = 3;
  void *arguments[] = {&step_count};
  for (int index = 0; index < 64; index++) values[index] = index;
  CHECK_API(LaunchCooperativeKernel(rotate_values, 9, 100, arguments, 0, nullptr));
  CHECK_API(DeviceSynchronize());
  for (int index = 0; index < 8; index++) CHECK(values[index] == (index + 3) % 8);
  CHECK(hipLaunchCooperativeKernel(rotate_values, 65, 1, arguments, 0, nullptr) ==
        hipErrorCooperativeLaunchTooLarge);
  rotate_values<<<2, 1>>>(1);
  CHECK(hipDeviceSynchronize() == hipErrorLaunchFailure);
  CHECK_API(DeviceReset());
}

static void test_streams() {
  hipStream_t first, second, nonblocking;
  hipEvent_t event;
  CHECK_API(StreamCreate(&first));
  CHECK_API(StreamCreate(&second));
  CHECK_API(StreamCreateWithFlags(&nonblocking, hipStreamNonBlocking));
  CHECK_API(EventCreate(&event));

  turn = 0;
  wait_for_turn<<<1, 1, 0, first>>>(1);
  CHECK_API(EventRecord(event, first));
  CHECK_API(StreamWaitEvent(nonblocking, event, 0));
  CHECK_API(MemsetAsync(values, 0, sizeof values, nonblocking));
  CHECK(hipStreamQuery(nonblocking) == hipErrorNotReady && values[0] != 0);
  CHECK_API(StreamQuery(second));
  wait_for_turn<<<1, 1, 0, second>>>(0);
  CHECK_API(StreamSynchronize(nonblocking));
  CHECK(turn == 2 && values[0] == 0);

  // Another thread ends the kernel with a copy while this thread waits.
  void *flag;
  pthread_t thread;
  CHECK_API(Malloc(&flag, sizeof(int)));
  wait_for_flag<<<1, 1, 0, nonblocking>>>(static_cast<int *>(flag));
  auto set_flag = [](void *flag) -> void * {
    const int one = 1;
    CHECK_API(Memcpy(flag, &one, sizeof one, hipMemcpyHostToDevice));
    return nullptr;
  };
  pthread_create(&thread, nullptr, set_flag, flag);
  CHECK_API(DeviceSynchronize());
  pthread_join(thread, nullptr);
}

int main(int argument_count, char **) {
  if (argument_count > 1) return print_observations();
  test_blocks();
  test_streams();
  puts("all ran");
}
