// Virtual memory management, under the names of HIP or of CUDA's driver API.
#pragma once

#ifdef __HIPCC__
#define DBGTEST_VIRTUAL(hip_name, driver_name) hip##hip_name
#define DBGTEST_VIRTUAL_CALL(name) hipError_t hip##name
#define DBGTEST_VIRTUAL_ADDRESS void *
typedef struct ihipMemGenericAllocationHandle *hipMemGenericAllocationHandle_t;
#else
#define DBGTEST_VIRTUAL(hip_name, driver_name) CU##driver_name
#define DBGTEST_VIRTUAL_CALL(name) CUresult cu##name
#define DBGTEST_VIRTUAL_ADDRESS CUdeviceptr
typedef unsigned long long CUmemGenericAllocationHandle;
enum CUmemAllocationType { CU_MEM_ALLOCATION_TYPE_INVALID, CU_MEM_ALLOCATION_TYPE_PINNED };
enum CUmemAllocationHandleType {
  CU_MEM_HANDLE_TYPE_NONE,
  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
};
enum CUmemLocationType { CU_MEM_LOCATION_TYPE_INVALID, CU_MEM_LOCATION_TYPE_DEVICE };
struct CUmemLocation {
  CUmemLocationType type;
  int id;
};
#endif
#define DBGTEST_HANDLE DBGTEST_VIRTUAL(MemGenericAllocationHandle_t, memGenericAllocationHandle)
#define DBGTEST_LOCATION DBGTEST_VIRTUAL(MemLocation, memLocation)
#define DBGTEST_ALLOCATION_PROPERTIES DBGTEST_VIRTUAL(MemAllocationProp, memAllocationProp)
#define DBGTEST_GRANULARITY \
  DBGTEST_VIRTUAL(MemAllocationGranularity_flags, memAllocationGranularity_flags)

enum DBGTEST_GRANULARITY {
  DBGTEST_VIRTUAL(MemAllocationGranularityMinimum, _MEM_ALLOC_GRANULARITY_MINIMUM),
  DBGTEST_VIRTUAL(MemAllocationGranularityRecommended, _MEM_ALLOC_GRANULARITY_RECOMMENDED)
};
enum DBGTEST_VIRTUAL(MemAccessFlags, memAccess_flags) {
  DBGTEST_VIRTUAL(MemAccessFlagsProtNone, _MEM_ACCESS_FLAGS_PROT_NONE) = 0,
  DBGTEST_VIRTUAL(MemAccessFlagsProtRead, _MEM_ACCESS_FLAGS_PROT_READ) = 1,
  DBGTEST_VIRTUAL(MemAccessFlagsProtReadWrite, _MEM_ACCESS_FLAGS_PROT_READWRITE) = 3
};
struct DBGTEST_VIRTUAL(MemAccessDesc, memAccessDesc) {
  DBGTEST_LOCATION location;
  DBGTEST_VIRTUAL(MemAccessFlags, memAccess_flags) flags;
};
struct DBGTEST_ALLOCATION_PROPERTIES {
  DBGTEST_VIRTUAL(MemAllocationType, memAllocationType) type;
  union {
    DBGTEST_VIRTUAL(MemAllocationHandleType, memAllocationHandleType)
    requestedHandleType, requestedHandleTypes;
  };
  DBGTEST_LOCATION location;
  void *win32HandleMetaData;
  struct {
    unsigned char compressionType, gpuDirectRDMACapable;
    unsigned short usage;
  } allocFlags;
};

extern "C" {
DBGTEST_VIRTUAL_CALL(MemGetAllocationGranularity)(size_t *granularity,
                                                  const DBGTEST_ALLOCATION_PROPERTIES *properties,
                                                  DBGTEST_GRANULARITY option);
DBGTEST_VIRTUAL_CALL(MemAddressReserve)(DBGTEST_VIRTUAL_ADDRESS *address, size_t size,
                                        size_t alignment, DBGTEST_VIRTUAL_ADDRESS hint,
                                        unsigned long long flags);
DBGTEST_VIRTUAL_CALL(MemAddressFree)(DBGTEST_VIRTUAL_ADDRESS address, size_t size);
DBGTEST_VIRTUAL_CALL(MemCreate)(DBGTEST_HANDLE *handle, size_t size,
                                const DBGTEST_ALLOCATION_PROPERTIES *properties,
                                unsigned long long flags);
DBGTEST_VIRTUAL_CALL(MemRelease)(DBGTEST_HANDLE handle);
DBGTEST_VIRTUAL_CALL(MemRetainAllocationHandle)(DBGTEST_HANDLE *handle, void *address);
DBGTEST_VIRTUAL_CALL(MemGetAllocationPropertiesFromHandle)(
    DBGTEST_ALLOCATION_PROPERTIES *properties, DBGTEST_HANDLE handle);
DBGTEST_VIRTUAL_CALL(MemMap)(DBGTEST_VIRTUAL_ADDRESS address, size_t size, size_t offset,
                             DBGTEST_HANDLE handle, unsigned long long flags);
DBGTEST_VIRTUAL_CALL(MemUnmap)(DBGTEST_VIRTUAL_ADDRESS address, size_t size);
DBGTEST_VIRTUAL_CALL(MemSetAccess)(DBGTEST_VIRTUAL_ADDRESS address, size_t size,
                                   const DBGTEST_VIRTUAL(MemAccessDesc, memAccessDesc) * access,
                                   size_t count);
DBGTEST_VIRTUAL_CALL(MemGetAccess)(unsigned long long *flags, const DBGTEST_LOCATION *location,
                                   DBGTEST_VIRTUAL_ADDRESS address);
}
