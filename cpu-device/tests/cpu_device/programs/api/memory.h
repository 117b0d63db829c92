// Pitched memory, pointer attributes, registered memory and pools.
__global__ void increment(int *number) { ++*number; }

API(MemoryType) get_memory_type(const void *address) {
  SELECT(hipPointerAttribute_t, cudaPointerAttributes) attributes;
  CHECK_API(PointerGetAttributes(&attributes, address));
  return attributes.type;
}

void check_memory() {
  char *pitched, text[] = "......";
  size_t pitch;
  CHECK_API(MallocPitch(&pitched, &pitch, 3, 2));
  CHECK_API(Memcpy2D(pitched, pitch, "abcdef", 3, 3, 2, API(MemcpyHostToDevice)));
  CHECK_API(Memset2D(pitched + 1, pitch, '-', 1, 2));
  CHECK_API(Memcpy2D(text, 3, pitched, pitch, 3, 2, API(MemcpyDeviceToHost)));
  CHECK(pitch > 3 && !strcmp(text, "a-cd-f"));
  CHECK(API(Memcpy2D)(text, 2, pitched, pitch, 3, 2, API(MemcpyDefault)) ==
        API(ErrorInvalidPitchValue));

  CHECK(API(FreeHost)(pitched) == API(ErrorInvalidValue));

  int *pinned, *managed, *mapped, number = 41;
  CHECK_API(MallocHost(&pinned, 4));
  CHECK_API(MallocManaged(&managed, 4));
  CHECK(get_memory_type(pitched + 1) == API(MemoryTypeDevice) &&
        get_memory_type(pinned) == API(MemoryTypeHost));
  CHECK(get_memory_type(managed) == API(MemoryTypeManaged) &&
        get_memory_type(&number) == API(MemoryTypeUnregistered));

  CHECK_API(HostRegister(&number, sizeof number, API(HostRegisterMapped)));
  CHECK(API(HostRegister)(&number, 1, 0) == API(ErrorHostMemoryAlreadyRegistered));
  CHECK_API(HostGetDevicePointer(&mapped, &number, 0));
  increment<<<1, 1>>>(mapped);
  CHECK_API(DeviceSynchronize());
  CHECK(number == 42);
  CHECK_API(HostUnregister(&number));
  CHECK(number == 42 && API(HostUnregister)(&number) == API(ErrorHostMemoryNotRegistered));

  API(MemPool_t) pool;
  uint64_t threshold = UINT64_MAX, stored_threshold;
  CHECK_API(DeviceGetDefaultMemPool(&pool, 0));
  CHECK_API(MemPoolSetAttribute(pool, API(MemPoolAttrReleaseThreshold), &threshold));
  CHECK_API(MemPoolGetAttribute(pool, API(MemPoolAttrReleaseThreshold), &stored_threshold));
  CHECK(stored_threshold == threshold);
  CHECK_API(MallocFromPoolAsync(&mapped, 4, pool, nullptr));
  CHECK_API(FreeAsync(mapped, nullptr));
  CHECK(get_memory_type(mapped) == API(MemoryTypeUnregistered));
}
