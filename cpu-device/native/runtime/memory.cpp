// Device memory, managed memory, global variables, and copies between them.
#include <sys/mman.h>

#include "runtime.h"

#include "../include/dbgtest/memory_types.h"

namespace dbgtest {
namespace memory {

static bool is_within_range(const void *address, size_t size, const char *start, const char *end) {
  return address >= start && address < end &&
         size <= size_t(end - static_cast<const char *>(address));
}

// An address range that is inaccessible in both processes until allocated.
class Arena {
 public:
  explicit constexpr Arena(bool is_shared) : is_shared(is_shared) {}

  void initialize(char *address) {
    start = address;
    blocks = new Block[max_blocks];
  }

  bool contains(const void *address) const {
    return is_within_range(address, 0, start, start + arena_size);
  }

  bool is_allocated(const void *address, size_t size) const {
    for (size_t i = 0; i < count; ++i) {
      if (is_within_range(address, size, blocks[i].start, blocks[i].start + blocks[i].size))
        return true;
    }
    return false;
  }

  Allocation find_allocation(const void *address) const {
    for (size_t i = 0; i < count; ++i) {
      if (is_within_range(address, 0, blocks[i].start, blocks[i].start + blocks[i].size))
        return {blocks[i].type, blocks[i].start, blocks[i].size};
    }
    return {};
  }

  size_t get_free_size() const {
    size_t bytes = arena_size;
    for (size_t i = 0; i < count; ++i) bytes -= blocks[i].reserved_size();
    return bytes;
  }

  void *allocate(ApiCall &call, size_t size, hipMemoryType type) {
    if (size >= arena_size || count == max_blocks) return nullptr;
    Block block{start, size, type};
    size_t index = 0;
    for (; index < count && block.start + block.reserved_size() > blocks[index].start; ++index) {
      block.start = blocks[index].start + blocks[index].reserved_size();
    }
    if (!is_within_range(block.start, block.reserved_size(), start, start + arena_size))
      return nullptr;
    if (is_shared && !set_accessible(block.start, size, true)) return nullptr;
    memmove(blocks + index + 1, blocks + index, (count++ - index) * sizeof block);
    blocks[index] = block;
    call.submit_request({Operation::map, block.start, nullptr, size});
    return block.start;
  }

  // The device must be idle.
  bool release(ApiCall &call, const void *address) {
    for (size_t i = 0; i < count; ++i) {
      if (blocks[i].start != address) continue;
      call.submit_request({Operation::unmap, blocks[i].start, nullptr, blocks[i].size});
      set_accessible(blocks[i].start, blocks[i].size, false);
      memmove(blocks + i, blocks + i + 1, (--count - i) * sizeof(Block));
      return true;
    }
    return false;
  }

  void release_all(ApiCall &call) {
    while (count) release(call, blocks[0].start);
  }

 private:
  struct Block {
    char *start;
    size_t size;
    hipMemoryType type;
    // An inaccessible guard page follows each block.
    size_t reserved_size() const { return round_up_to_pages(size) + page_size; }
  };
  // Linux allows about 65,000 mappings per process, and each block uses two.
  static constexpr size_t max_blocks = 8192;

  bool is_shared;
  char *start = nullptr;
  size_t count = 0;
  Block *blocks = nullptr;
};

static Arena device_arena(false), shared_arena(true);

enum class MemoryLocation { host, device, invalid };

// Each process has a separate copy of a device variable, so `is_declared_device` selects the copy.
static MemoryLocation classify_address(const void *address, size_t size, bool is_declared_device,
                                       bool is_written) {
  if (is_reserved_address(address)) {
    return is_mapped_range(address, size, is_written) ? MemoryLocation::device
                                                      : MemoryLocation::invalid;
  }
  for (const Arena *arena : (const Arena *[]){&device_arena, &shared_arena}) {
    if (arena->contains(address))
      return arena->is_allocated(address, size) ? MemoryLocation::device : MemoryLocation::invalid;
  }
  if (!is_declared_device) return address ? MemoryLocation::host : MemoryLocation::invalid;
  const char *start;
  size_t variable_size;
  bool is_in_variable = find_device_variable(address, &start, &variable_size) &&
                        is_within_range(address, size, start, start + variable_size);
  return is_in_variable ? MemoryLocation::device : MemoryLocation::invalid;
}

static bool is_symbol(const void *address) {
  const char *start;
  size_t size;
  return find_device_variable(address, &start, &size);
}

static hipError_t allocate(Arena &arena, void **address, size_t size, hipMemoryType type) {
  ApiCall call;
  if (!address) return record_error(hipErrorInvalidValue);
  if (hipError_t error = call.get_status()) return error;
  *address = size ? arena.allocate(call, size, type) : nullptr;
  return record_error(size && !*address ? hipErrorOutOfMemory : hipSuccess);
}

}  // namespace memory

void initialize_arenas(char *start) {
  memory::device_arena.initialize(start);
  memory::shared_arena.initialize(start + arena_size);
}

void free_all_memory(ApiCall &call) {
  memory::device_arena.release_all(call);
  memory::shared_arena.release_all(call);
}

DBGTEST_EXPORT(Malloc, (void **address, size_t size)) {
  return memory::allocate(memory::device_arena, address, size, hipMemoryTypeDevice);
}

DBGTEST_EXPORT(MallocManaged, (void **address, size_t size, unsigned flags)) {
  const hipMemoryType type = flags ? hipMemoryTypeManaged : hipMemoryTypeHost;
  return memory::allocate(memory::shared_arena, address, size, type);
}

Allocation find_allocation(const void *address) {
  if (is_registered_host_memory(address)) return {hipMemoryTypeHost};
  ApiCall call;
  if (memory::device_arena.contains(address)) return memory::device_arena.find_allocation(address);
  if (memory::shared_arena.contains(address)) return memory::shared_arena.find_allocation(address);
  if (is_mapped_range(address, 1, false)) return {hipMemoryTypeDevice};
  Allocation variable{hipMemoryTypeDevice};
  return find_device_variable(address, &variable.start, &variable.size) ? variable : Allocation{};
}

DBGTEST_EXPORT(HostGetDevicePointer, (void **address, void *host, unsigned)) {
  if (address && is_registered_host_memory(host)) return map_registered_host_memory(address, host);
  ApiCall call;
  if (!address || !memory::shared_arena.is_allocated(host, 0))
    return record_error(hipErrorInvalidValue);
  *address = host;
  return call.get_status();
}

DBGTEST_EXPORT(Free, (void *address)) {
  ApiCall call;
  if (!address) return call.get_status();
  if (hipError_t error = call.synchronize()) return error;
  bool was_allocated =
      memory::device_arena.release(call, address) || memory::shared_arena.release(call, address);
  return record_error(was_allocated ? hipSuccess : hipErrorInvalidValue);
}

DBGTEST_EXPORT(FreeHost, (void *address)) {
  if (memory::device_arena.contains(address)) return record_error(hipErrorInvalidValue);
  return hipFree(address);
}

DBGTEST_EXPORT(MemGetInfo, (size_t *free, size_t *total)) {
  ApiCall call;
  if (free) *free = memory::device_arena.get_free_size();
  if (total) *total = arena_size;
  return call.get_status();
}

DBGTEST_EXPORT(DbgtestSymbolSize, (size_t *size, const void *symbol)) {
  ApiCall call;
  const char *start;
  if (!size) return record_error(hipErrorInvalidValue);
  if (!find_device_variable(symbol, &start, size)) return record_error(hipErrorInvalidSymbol);
  *size -= static_cast<const char *>(symbol) - start;
  return call.get_status();
}

DBGTEST_EXPORT(DbgtestSymbol, (const void *symbol, size_t, size_t offset, size_t size)) {
  size_t symbol_size;
  if (hipError_t error = hipDbgtestSymbolSize(&symbol_size, symbol)) return error;
  bool is_within_symbol = offset <= symbol_size && size <= symbol_size - offset;
  return record_error(is_within_symbol ? hipSuccess : hipErrorInvalidValue);
}

DBGTEST_EXPORT(MemcpyAsync, (void *destination, const void *source, size_t size, hipMemcpyKind kind,
                             hipStream_t stream)) {
  using namespace memory;
  ApiCall call;
  if (unsigned(kind) > hipMemcpyDefault) return record_error(hipErrorInvalidMemcpyDirection);
  if (is_capturing(stream)) return capture_copy(destination, source, size, kind, stream);
  if (call.get_status() || size == 0) return call.get_status();
  auto is_device = [&](const void *address, hipMemcpyKind transfer_kind) {
    return kind == hipMemcpyDefault ? is_symbol(address)
                                    : kind == transfer_kind || kind == hipMemcpyDeviceToDevice;
  };
  MemoryLocation destination_location =
      classify_address(destination, size, is_device(destination, hipMemcpyHostToDevice), true);
  MemoryLocation source_location =
      classify_address(source, size, is_device(source, hipMemcpyDeviceToHost), false);
  if (destination_location == MemoryLocation::invalid || source_location == MemoryLocation::invalid)
    return record_error(hipErrorInvalidValue);
  Request request{Operation::copy, const_cast<void *>(to_device_address(call, destination)),
                  to_device_address(call, source), size};
  request.stream = stream;
  if (destination_location == MemoryLocation::device && source_location == MemoryLocation::device) {
    call.submit_request(request);
  } else if (destination_location == MemoryLocation::device) {
    request.operation = Operation::write;
    call.submit_request(request, source);
  } else if (source_location == MemoryLocation::device) {
    call.read(destination, request.source, size, stream);
  } else if (!call.synchronize_stream(stream)) {
    memmove(destination, source, size);
  }
  return call.get_status();
}

DBGTEST_EXPORT(Memcpy, (void *destination, const void *source, size_t size, hipMemcpyKind kind)) {
  hipError_t error = hipMemcpyAsync(destination, source, size, kind, nullptr);
  return error ? error : ApiCall().synchronize_stream(nullptr);
}

DBGTEST_EXPORT(MemsetAsync, (void *destination, int byte, size_t size, hipStream_t stream)) {
  using namespace memory;
  ApiCall call;
  if (call.get_status() || size == 0) return call.get_status();
  if (classify_address(destination, size, is_symbol(destination), true) != MemoryLocation::device)
    return record_error(hipErrorInvalidValue);
  if (is_capturing(stream)) return capture_fill(destination, byte, size, stream);
  void *address = const_cast<void *>(to_device_address(call, destination));
  call.submit_request({Operation::fill, address, nullptr, size, byte, stream});
  return call.get_status();
}

DBGTEST_EXPORT(Memset, (void *destination, int byte, size_t size)) {
  hipError_t error = hipMemsetAsync(destination, byte, size, nullptr);
  return error ? error : ApiCall().synchronize_stream(nullptr);
}

}  // namespace dbgtest
