// Inline PTX that reads a special register.

__global__ void read_special_registers(unsigned *values) {
  if (threadIdx.x != warpSize + 2) return;
  asm("mov.u32 %0, %%laneid;" : "=r"(values[0]));
  asm("mov.u32 %0, %warpid;" : "=r"(values[1])::"memory");
  asm volatile("mov.u32 %0, %%lanemask_lt;" : "=r"(values[2]));
  asm volatile("mov.u32 %0, %%lanemask_le;" : "=r"(values[3]));
  asm volatile("mov.u32 %0, %%lanemask_eq;" : "=r"(values[4]));
  asm volatile("mov.u32 %0, %%lanemask_ge;" : "=r"(values[5]));
  asm volatile("mov.b32 %0, %%lanemask_gt;" : "=r"(values[6]));
}

void check_special_registers() {
  const unsigned expected[] = {2, 1, 3, 7, 4, ~3u, ~7u};
  unsigned *values;
  CHECK_API(MallocManaged(&values, sizeof expected));
  read_special_registers<<<1, 128>>>(values);
  CHECK_API(DeviceSynchronize());
  CHECK(!memcmp(values, expected, sizeof expected));
}
