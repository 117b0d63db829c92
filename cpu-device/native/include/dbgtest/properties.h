// The properties and attributes of the device.
#pragma once

#include "device_limits.h"

// The HIP name, CUDA name, driver name and number of each attribute, and the corresponding
// property.
#define DBGTEST_ATTRIBUTES(X)                                                                      \
  X(MaxThreadsPerBlock, MaxThreadsPerBlock, MAX_THREADS_PER_BLOCK, 1, maxThreadsPerBlock)          \
  X(MaxBlockDimX, MaxBlockDimX, MAX_BLOCK_DIM_X, 2, maxThreadsDim[0])                              \
  X(MaxBlockDimY, MaxBlockDimY, MAX_BLOCK_DIM_Y, 3, maxThreadsDim[1])                              \
  X(MaxBlockDimZ, MaxBlockDimZ, MAX_BLOCK_DIM_Z, 4, maxThreadsDim[2])                              \
  X(MaxGridDimX, MaxGridDimX, MAX_GRID_DIM_X, 5, maxGridSize[0])                                   \
  X(MaxGridDimY, MaxGridDimY, MAX_GRID_DIM_Y, 6, maxGridSize[1])                                   \
  X(MaxGridDimZ, MaxGridDimZ, MAX_GRID_DIM_Z, 7, maxGridSize[2])                                   \
  X(MaxSharedMemoryPerBlock, MaxSharedMemoryPerBlock, MAX_SHARED_MEMORY_PER_BLOCK, 8,              \
    sharedMemPerBlock)                                                                             \
  X(TotalConstantMemory, TotalConstantMemory, TOTAL_CONSTANT_MEMORY, 9, totalConstMem)             \
  X(WarpSize, WarpSize, WARP_SIZE, 10, warpSize)                                                   \
  X(MaxPitch, MaxPitch, MAX_PITCH, 11, memPitch)                                                   \
  X(MaxRegistersPerBlock, MaxRegistersPerBlock, MAX_REGISTERS_PER_BLOCK, 12, regsPerBlock)         \
  X(ClockRate, ClockRate, CLOCK_RATE, 13, clockRate)                                               \
  X(TextureAlignment, TextureAlignment, TEXTURE_ALIGNMENT, 14, textureAlignment)                   \
  X(DeviceOverlap, GpuOverlap, GPU_OVERLAP, 15, deviceOverlap)                                     \
  X(MultiprocessorCount, MultiProcessorCount, MULTIPROCESSOR_COUNT, 16, multiProcessorCount)       \
  X(KernelExecTimeout, KernelExecTimeout, KERNEL_EXEC_TIMEOUT, 17, kernelExecTimeoutEnabled)       \
  X(Integrated, Integrated, INTEGRATED, 18, integrated)                                            \
  X(CanMapHostMemory, CanMapHostMemory, CAN_MAP_HOST_MEMORY, 19, canMapHostMemory)                 \
  X(ComputeMode, ComputeMode, COMPUTE_MODE, 20, computeMode)                                       \
  X(MaxTexture1DWidth, MaxTexture1DWidth, MAXIMUM_TEXTURE1D_WIDTH, 21, maxTexture1D)               \
  X(MaxTexture2DWidth, MaxTexture2DWidth, MAXIMUM_TEXTURE2D_WIDTH, 22, maxTexture2D[0])            \
  X(MaxTexture2DHeight, MaxTexture2DHeight, MAXIMUM_TEXTURE2D_HEIGHT, 23, maxTexture2D[1])         \
  X(ConcurrentKernels, ConcurrentKernels, CONCURRENT_KERNELS, 31, concurrentKernels)               \
  X(EccEnabled, EccEnabled, ECC_ENABLED, 32, ECCEnabled)                                           \
  X(PciBusId, PciBusId, PCI_BUS_ID, 33, pciBusID)                                                  \
  X(PciDeviceId, PciDeviceId, PCI_DEVICE_ID, 34, pciDeviceID)                                      \
  X(TccDriver, TccDriver, TCC_DRIVER, 35, tccDriver)                                               \
  X(MemoryClockRate, MemoryClockRate, MEMORY_CLOCK_RATE, 36, memoryClockRate)                      \
  X(MemoryBusWidth, GlobalMemoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH, 37, memoryBusWidth)             \
  X(L2CacheSize, L2CacheSize, L2_CACHE_SIZE, 38, l2CacheSize)                                      \
  X(MaxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR, 39,  \
    maxThreadsPerMultiProcessor)                                                                   \
  X(AsyncEngineCount, AsyncEngineCount, ASYNC_ENGINE_COUNT, 40, asyncEngineCount)                  \
  X(UnifiedAddressing, UnifiedAddressing, UNIFIED_ADDRESSING, 41, unifiedAddressing)               \
  X(PciDomainID, PciDomainId, PCI_DOMAIN_ID, 50, pciDomainID)                                      \
  X(TexturePitchAlignment, TexturePitchAlignment, TEXTURE_PITCH_ALIGNMENT, 51,                     \
    texturePitchAlignment)                                                                         \
  X(ComputeCapabilityMajor, ComputeCapabilityMajor, COMPUTE_CAPABILITY_MAJOR, 75, major)           \
  X(ComputeCapabilityMinor, ComputeCapabilityMinor, COMPUTE_CAPABILITY_MINOR, 76, minor)           \
  X(StreamPrioritiesSupported, StreamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED, 78,         \
    streamPrioritiesSupported)                                                                     \
  X(MaxSharedMemoryPerMultiprocessor, MaxSharedMemoryPerMultiprocessor,                            \
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81, sharedMemPerMultiprocessor)                          \
  X(MaxRegistersPerMultiprocessor, MaxRegistersPerMultiprocessor,                                  \
    MAX_REGISTERS_PER_MULTIPROCESSOR, 82, regsPerMultiprocessor)                                   \
  X(ManagedMemory, ManagedMemory, MANAGED_MEMORY, 83, managedMemory)                               \
  X(IsMultiGpuBoard, IsMultiGpuBoard, MULTI_GPU_BOARD, 84, isMultiGpuBoard)                        \
  X(HostNativeAtomicSupported, HostNativeAtomicSupported, HOST_NATIVE_ATOMIC_SUPPORTED, 86,        \
    hostNativeAtomicSupported)                                                                     \
  X(PageableMemoryAccess, PageableMemoryAccess, PAGEABLE_MEMORY_ACCESS, 88, pageableMemoryAccess)  \
  X(ConcurrentManagedAccess, ConcurrentManagedAccess, CONCURRENT_MANAGED_ACCESS, 89,               \
    concurrentManagedAccess)                                                                       \
  X(ComputePreemptionSupported, ComputePreemptionSupported, COMPUTE_PREEMPTION_SUPPORTED, 90,      \
    computePreemptionSupported)                                                                    \
  X(CanUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem,                          \
    CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91, canUseHostPointerForRegisteredMem)                \
  X(CooperativeLaunch, CooperativeLaunch, COOPERATIVE_LAUNCH, 95, cooperativeLaunch)               \
  X(CooperativeMultiDeviceLaunch, CooperativeMultiDeviceLaunch, COOPERATIVE_MULTI_DEVICE_LAUNCH,   \
    96, cooperativeMultiDeviceLaunch)                                                              \
  X(SharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97,   \
    sharedMemPerBlockOptin)                                                                        \
  X(HostRegisterSupported, HostRegisterSupported, HOST_REGISTER_SUPPORTED, 99,                     \
    hostRegisterSupported)                                                                         \
  X(DirectManagedMemAccessFromHost, DirectManagedMemAccessFromHost,                                \
    DIRECT_MANAGED_MEM_ACCESS_FROM_HOST, 101, directManagedMemAccessFromHost)                      \
  X(VirtualMemoryManagementSupported, VirtualMemoryManagementSupported,                            \
    VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED, 102, virtualMemoryManagementSupported)                   \
  X(MaxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, MAX_BLOCKS_PER_MULTIPROCESSOR, 106,    \
    maxBlocksPerMultiProcessor)                                                                    \
  X(PersistingL2CacheMaxSize, MaxPersistingL2CacheSize, MAX_PERSISTING_L2_CACHE_SIZE, 108,         \
    persistingL2CacheMaxSize)                                                                      \
  X(AccessPolicyMaxWindowSize, MaxAccessPolicyWindowSize, MAX_ACCESS_POLICY_WINDOW_SIZE, 109,      \
    accessPolicyMaxWindowSize)                                                                     \
  X(MemoryPoolsSupported, MemoryPoolsSupported, MEMORY_POOLS_SUPPORTED, 115, memoryPoolsSupported) \
  X(ClusterLaunch, ClusterLaunch, CLUSTER_LAUNCH, 120, clusterLaunch)                              \
  X(ImageSupport, ImageSupport, IMAGE_SUPPORT, 1000, imageSupport)                                 \
  X(WallClockRate, WallClockRate, WALL_CLOCK_RATE, 1001, clockRate)

#define DBGTEST_ATTRIBUTE(hip_name, cuda_name, driver_name, number, property) \
  DBGTEST_SELECT(hipDeviceAttribute##hip_name, cudaDevAttr##cuda_name) = number,
#define DBGTEST_DEVICE_ATTRIBUTE DBGTEST_SELECT(hipDeviceAttribute_t, cudaDeviceAttr)
enum DBGTEST_DEVICE_ATTRIBUTE { DBGTEST_ATTRIBUTES(DBGTEST_ATTRIBUTE) };

enum DBGTEST_API(ComputeMode) {
  DBGTEST_API(ComputeModeDefault),
  DBGTEST_API(ComputeModeExclusive),
  DBGTEST_API(ComputeModeProhibited),
  DBGTEST_API(ComputeModeExclusiveProcess),
};

#define DBGTEST_DEVICE_PROPERTIES DBGTEST_SELECT(hipDeviceProp_t, cudaDeviceProp)
struct DBGTEST_DEVICE_PROPERTIES {
  char name[256], gcnArchName[256];
  struct {
    char bytes[16];
  } uuid;
  size_t totalGlobalMem, sharedMemPerBlock, totalConstMem, memPitch, textureAlignment,
      texturePitchAlignment, sharedMemPerMultiprocessor, sharedMemPerBlockOptin,
      maxSharedMemoryPerMultiProcessor;
  int maxThreadsDim[3], maxGridSize[3], maxTexture2D[2], maxTexture3D[3], maxTexture1DLayered[2],
      maxTexture2DLayered[3];
  int maxThreadsPerBlock, warpSize, regsPerBlock, clockRate, deviceOverlap, multiProcessorCount,
      kernelExecTimeoutEnabled, integrated, canMapHostMemory, computeMode, maxTexture1D,
      concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, tccDriver, memoryClockRate,
      memoryBusWidth, l2CacheSize, maxThreadsPerMultiProcessor, asyncEngineCount, unifiedAddressing,
      pciDomainID, major, minor, streamPrioritiesSupported, regsPerMultiprocessor, managedMemory,
      isMultiGpuBoard, hostNativeAtomicSupported, pageableMemoryAccess, concurrentManagedAccess,
      computePreemptionSupported, canUseHostPointerForRegisteredMem, cooperativeLaunch,
      cooperativeMultiDeviceLaunch, hostRegisterSupported, directManagedMemAccessFromHost,
      virtualMemoryManagementSupported, maxBlocksPerMultiProcessor, persistingL2CacheMaxSize,
      accessPolicyMaxWindowSize, memoryPoolsSupported, clusterLaunch, imageSupport;
};

DBGTEST_DEFINE(GetDeviceProperties)(DBGTEST_DEVICE_PROPERTIES *properties, int device) {
  DBGTEST_REQUIRE(properties, InvalidValue);
  dbgtest::DeviceLimits limits;
  dbgtest::get_device_limits(&limits);
  DBGTEST_DEVICE_PROPERTIES &result = *properties = {"dbgtest CPU device", "cpu"};
  result.major = DBGTEST_SELECT(9, 7);
  result.minor = DBGTEST_SELECT(0, 5);
  result.totalGlobalMem = limits.memory_bytes;
  result.sharedMemPerBlock = result.sharedMemPerBlockOptin = result.sharedMemPerMultiprocessor =
      result.maxSharedMemoryPerMultiProcessor = result.totalConstMem = limits.shared_bytes;
  result.warpSize = warpSize;
  result.maxThreadsPerBlock = limits.block_size;
  memcpy(result.maxThreadsDim, &limits.threads, sizeof(dim3));
#ifndef __HIPCC__
  result.maxThreadsDim[2] = dbgtest::max_cuda_block_depth;
#endif
  memcpy(result.maxGridSize, &limits.blocks, sizeof(dim3));
  result.multiProcessorCount = dbgtest::multiprocessor_count;
  result.maxThreadsPerMultiProcessor = dbgtest::max_lanes_per_multiprocessor;
  result.maxBlocksPerMultiProcessor = dbgtest::max_blocks_per_multiprocessor;
  result.memPitch = INT_MAX;
  result.textureAlignment = result.texturePitchAlignment = dbgtest::pitch_alignment;
  result.maxTexture1D = result.maxTexture2D[0] = result.maxTexture2D[1] = 64 << 10;
  for (int &size : result.maxTexture3D) size = 2048;
  for (int &size : result.maxTexture1DLayered) size = 2048;
  for (int &size : result.maxTexture2DLayered) size = 2048;
  // Nominal values, since programs divide by these properties or size buffers with them.
  result.regsPerBlock = result.regsPerMultiprocessor = 64 << 10;
  result.clockRate = result.memoryClockRate = 1000000;
  result.memoryBusWidth = 64;
  result.l2CacheSize = result.persistingL2CacheMaxSize = result.accessPolicyMaxWindowSize = 1 << 20;
  result.asyncEngineCount = 1;
  result.virtualMemoryManagementSupported = true;
  result.managedMemory = result.concurrentManagedAccess = result.canMapHostMemory =
      result.unifiedAddressing = result.concurrentKernels = result.deviceOverlap =
          result.cooperativeLaunch = result.streamPrioritiesSupported =
              result.hostNativeAtomicSupported = result.hostRegisterSupported =
                  result.memoryPoolsSupported = result.imageSupport =
                      result.computePreemptionSupported = result.directManagedMemAccessFromHost =
                          true;
  return DBGTEST_API(SetDevice)(device);
}

DBGTEST_DEFINE(DeviceGetAttribute)(int *value, DBGTEST_DEVICE_ATTRIBUTE attribute, int device) {
  DBGTEST_DEVICE_PROPERTIES properties;
  DBGTEST_TRY(DBGTEST_API(GetDeviceProperties)(&properties, device));
  DBGTEST_REQUIRE(value, InvalidValue);
  switch (int(attribute)) {
#define DBGTEST_READ(hip_name, cuda_name, driver_name, number, property) \
  case number: *value = int(properties.property); return DBGTEST_API(Success);
    DBGTEST_ATTRIBUTES(DBGTEST_READ)
  }
  return DBGTEST_API(DbgtestRecordError)(DBGTEST_API(ErrorInvalidValue));
}
