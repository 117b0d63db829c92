// Virtual memory management.
#ifndef __HIPCC__
#include <cuda.h>
#endif
#define DRIVER(name) SELECT(hip##name, cu##name)

void check_virtual_memory() {
  SELECT(hipMemAllocationProp, CUmemAllocationProp) properties = {};
  properties.type = SELECT(hipMemAllocationTypePinned, CU_MEM_ALLOCATION_TYPE_PINNED);
  properties.location.type = SELECT(hipMemLocationTypeDevice, CU_MEM_LOCATION_TYPE_DEVICE);
  size_t size;
  CHECK(!DRIVER(MemGetAllocationGranularity)(&size, &properties, {}));
  SELECT(hipMemGenericAllocationHandle_t, CUmemGenericAllocationHandle) handle;
  CHECK(DRIVER(MemCreate)(&handle, size + 1, &properties, 0));
  CHECK(!DRIVER(MemCreate)(&handle, size, &properties, 0));

  // Both halves of the reservation map the same memory.
  using Address = SELECT(void *, CUdeviceptr);
  Address start;
  CHECK(!DRIVER(MemAddressReserve)(&start, 2 * size, 0, {}, 0));
  int *first = (int *)start, *second = (int *)((char *)start + size), number = 41;
  CHECK(!DRIVER(MemMap)(start, size, 0, handle, 0) && DRIVER(MemMap)(start, size, 0, handle, 0));
  CHECK(!DRIVER(MemMap)(Address(second), size, 0, handle, 0) && !DRIVER(MemRelease)(handle));
  CHECK(API(Memset)(first, 0, 4) == API(ErrorInvalidValue));
  SELECT(hipMemAccessDesc, CUmemAccessDesc) access = {properties.location};
  access.flags = SELECT(hipMemAccessFlagsProtReadWrite, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  CHECK(!DRIVER(MemSetAccess)(start, 2 * size, &access, 1));
  CHECK_API(Memcpy(first, &number, sizeof number, API(MemcpyDefault)));
  increment<<<1, 1>>>(second);
  CHECK_API(Memcpy(&number, first, sizeof number, API(MemcpyDeviceToHost)));
  CHECK(number == 42 && get_memory_type(second) == API(MemoryTypeDevice));

  CHECK(DRIVER(MemAddressFree)(start, 2 * size));
  CHECK(!DRIVER(MemUnmap)(start, 2 * size) && !DRIVER(MemAddressFree)(start, 2 * size));
  increment<<<1, 1>>>(second);
  CHECK(API(DeviceSynchronize)() == API(ErrorIllegalAddress));
  CHECK_API(DeviceReset());
}
