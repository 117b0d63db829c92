// The CPU device's runtime, which every program for the device links. The runtime is a single
// translation unit so that one command builds it.
#include "waves.cpp"

#include "runtime/address_space.cpp"
#include "runtime/device.cpp"
#include "runtime/errors.cpp"
#include "runtime/images.cpp"
#include "runtime/lanes.cpp"
#include "runtime/launch.cpp"
#include "runtime/memory.cpp"
#include "runtime/modules.cpp"
#include "runtime/properties.cpp"
#include "runtime/queue.cpp"
#include "runtime/rounding.cpp"
#include "runtime/streams.cpp"
#include "runtime/textures.cpp"

// Few programs use these files, and no lane runs them, so optimization would only add compile time.
#ifdef __clang__
#pragma clang optimize off
#else
#pragma GCC optimize("O0")
#endif
#include "runtime/capture.cpp"
#include "runtime/graphs.cpp"
#include "runtime/host_memory.cpp"
#include "runtime/regions.cpp"
#include "runtime/virtual_memory.cpp"
