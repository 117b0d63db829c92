// Prints the contents of uninitialized memory, and the order in which lanes run.

struct Observations {
  int first_local, second_local, shared, allocated, managed;
  int lane_count, lanes[6 * 128];
};

__device__ int read_and_overwrite_local() {
  volatile unsigned char local[16];
  const int byte = local[3];
  local[3] = 1;
  return byte;
}

__global__ void observe(Observations *out, unsigned char *allocated, unsigned char *managed) {
  __shared__ unsigned char shared[128];
  volatile unsigned char local[64];
  out->first_local = local[0];
  read_and_overwrite_local();
  out->second_local = read_and_overwrite_local();
  out->shared = shared[threadIdx.x];
  shared[threadIdx.x] = 1;
  out->allocated = *allocated;
  out->managed = *managed;
  out->lanes[atomicAdd(&out->lane_count, 1)] = blockIdx.x * 128 + threadIdx.x;
}

int print_observations() {
  Observations *out;
  unsigned char *allocated, *managed;
  CHECK_API(MallocManaged(&out, sizeof *out));
  CHECK_API(MallocManaged(&managed, 1));
  CHECK_API(Malloc(&allocated, 1));
  out->lane_count = 0;
  observe<<<6, 128>>>(out, allocated, managed);
  CHECK_API(DeviceSynchronize());
  printf("fill %d %d %d %d %d, order", out->first_local, out->second_local, out->shared,
         out->allocated, out->managed);
  const int indices[] = {0, 1, 64, 128, 512};
  for (int index : indices) printf(" %d.%d", out->lanes[index] / 128, out->lanes[index] % 128);
  printf("\n");
  return 0;
}
