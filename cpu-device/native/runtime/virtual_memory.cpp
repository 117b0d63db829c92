// Virtual memory management. Physical memory is a range of the shared file, which only the device
// process maps. Reservations follow the arenas, where neither process maps anything else.
#include "runtime.h"

#include "../include/dbgtest/memory_types.h"
#include "../include/dbgtest/virtual_memory.h"

// Defines hipName, and cuName as an alias. The types of both APIs have the same layouts.
#define DBGTEST_EXPORT_DRIVER(name, parameters)                                  \
  extern "C" hipError_t cu##name parameters __attribute__((alias("hip" #name))); \
  extern "C" hipError_t hip##name parameters

struct ihipMemGenericAllocationHandle {
  size_t file_offset, size;
  hipMemAllocationProp properties;
  // The number of the program's references, and the number of mappings.
  unsigned reference_count, mapping_count;
};

namespace dbgtest {
namespace virtual_memory {

using Handle = hipMemGenericAllocationHandle_t;

constexpr size_t granularity = size_t(2) << 20;
constexpr size_t region_size = size_t(1) << 44;

static_assert(hipMemAccessFlagsProtRead == PROT_READ &&
                  hipMemAccessFlagsProtReadWrite == (PROT_READ | PROT_WRITE),
              "access flags are passed to mprotect");

// A reservation, or a mapping of `handle`.
struct Span {
  Range<char> range;
  Handle handle;
  int protection;
  Span *next;
};
static Span *reservations, *mappings;
// The number of bytes of the region that have been reserved. Addresses are never reused.
static size_t reserved_size;

// Returns the link to the span of `list` that contains `address`, or the final null link.
static Span *&find_span(Span *&list, const void *address) {
  Span **link = &list;
  while (*link && !(*link)->range.contains(address)) link = &(*link)->next;
  return *link;
}

static void remove_span(Span *&link) {
  Span *span = link;
  link = span->next;
  delete span;
}

// Returns whether the spans of `list` cover `size` bytes at `address`, and all allow `protection`.
static bool is_covered(Span *&list, const void *address, size_t size, int protection = 0) {
  const char *next = static_cast<const char *>(address);
  while (const Span *span = find_span(list, next)) {
    if ((span->protection & protection) != protection) return false;
    next = span->range.last;
    if (size_t(next - static_cast<const char *>(address)) >= size) return true;
  }
  return false;
}

// Returns whether `size` bytes at `start` consist of whole mappings.
static bool has_whole_mappings(char *start, size_t size) {
  return size && is_covered(mappings, start, size) &&
         find_span(mappings, start)->range.first == start &&
         find_span(mappings, start + size - 1)->range.last == start + size;
}

static bool has_any_mapping(const char *start, size_t size) {
  for (const Span *span = mappings; span; span = span->next) {
    if (span->range.first < start + size && start < span->range.last) return true;
  }
  return false;
}

// The handle itself is never freed, so that a use after the release is an error instead of a crash.
static void free_if_unused(Handle handle) {
  if (!handle->reference_count && !handle->mapping_count)
    free_file_range(handle->file_offset, handle->size);
}

static hipError_t validate_location(const hipMemLocation &location) {
  DBGTEST_REQUIRE(location.type == hipMemLocationTypeDevice, InvalidValue);
  DBGTEST_REQUIRE(location.id == 0, InvalidDevice);
  return hipSuccess;
}

}  // namespace virtual_memory

bool is_reserved_address(const void *address) {
  return uintptr_t(address) - uintptr_t(dbgtest_shared_arena.last) < virtual_memory::reserved_size;
}

bool is_mapped_range(const void *address, size_t size, bool is_written) {
  using namespace virtual_memory;
  return is_covered(mappings, address, size, is_written ? PROT_WRITE : PROT_READ);
}

DBGTEST_EXPORT_DRIVER(MemGetAllocationGranularity,
                      (size_t *size, const hipMemAllocationProp *properties,
                       hipMemAllocationGranularity_flags)) {
  DBGTEST_REQUIRE(size && properties, InvalidValue);
  *size = virtual_memory::granularity;
  return virtual_memory::validate_location(properties->location);
}

// The hint is the address at which a program would extend a reservation, and may be ignored.
DBGTEST_EXPORT_DRIVER(MemAddressReserve, (void **address, size_t size, size_t alignment, void *,
                                          unsigned long long flags)) {
  using namespace virtual_memory;
  ApiCall call;
  DBGTEST_REQUIRE(address && size && size % page_size == 0 && !flags, InvalidValue);
  DBGTEST_REQUIRE(!(alignment & (alignment - 1)) && alignment < region_size, InvalidValue);
  if (alignment < granularity) alignment = granularity;
  const uintptr_t region = uintptr_t(dbgtest_shared_arena.last);
  const uintptr_t start = (region + reserved_size + alignment - 1) & -alignment;
  DBGTEST_REQUIRE(size < region_size && start - region + size <= region_size, OutOfMemory);
  reserved_size = start - region + size;
  reservations = new Span{{(char *)start, (char *)start + size}, nullptr, 0, reservations};
  *address = (void *)start;
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemAddressFree, (void *address, size_t size)) {
  using namespace virtual_memory;
  ApiCall call;
  Span *&span = find_span(reservations, address);
  DBGTEST_REQUIRE(span && span->range.first == address && span->range.get_size() == size,
                  InvalidValue);
  DBGTEST_REQUIRE(!has_any_mapping(span->range.first, size), InvalidValue);
  remove_span(span);
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemCreate,
                      (hipMemGenericAllocationHandle_t * handle, size_t size,
                       const hipMemAllocationProp *properties, unsigned long long flags)) {
  using namespace virtual_memory;
  ApiCall call;
  DBGTEST_REQUIRE(handle && size && size % granularity == 0 && properties && !flags, InvalidValue);
  DBGTEST_REQUIRE(properties->type == hipMemAllocationTypePinned, InvalidValue);
  DBGTEST_REQUIRE(!properties->requestedHandleType, NotSupported);
  DBGTEST_TRY(validate_location(properties->location));
  size_t file_offset;
  DBGTEST_REQUIRE(size < arena_size && allocate_file_range(&file_offset, size), OutOfMemory);
  *handle = new ihipMemGenericAllocationHandle{file_offset, size, *properties, 1, 0};
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemRelease, (hipMemGenericAllocationHandle_t handle)) {
  ApiCall call;
  DBGTEST_REQUIRE(handle && handle->reference_count, InvalidValue);
  handle->reference_count--;
  virtual_memory::free_if_unused(handle);
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemRetainAllocationHandle,
                      (hipMemGenericAllocationHandle_t * handle, void *address)) {
  using namespace virtual_memory;
  ApiCall call;
  const Span *span = find_span(mappings, address);
  DBGTEST_REQUIRE(handle && span, InvalidValue);
  *handle = span->handle;
  span->handle->reference_count++;
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemGetAllocationPropertiesFromHandle,
                      (hipMemAllocationProp * properties, hipMemGenericAllocationHandle_t handle)) {
  DBGTEST_REQUIRE(properties && handle, InvalidValue);
  *properties = handle->properties;
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemMap, (void *address, size_t size, size_t offset,
                               hipMemGenericAllocationHandle_t handle, unsigned long long flags)) {
  using namespace virtual_memory;
  ApiCall call;
  char *start = static_cast<char *>(address);
  DBGTEST_REQUIRE(handle && handle->reference_count && !offset && !flags, InvalidValue);
  DBGTEST_REQUIRE(size && size <= handle->size && (uintptr_t(start) | size) % granularity == 0,
                  InvalidValue);
  DBGTEST_REQUIRE(is_covered(reservations, start, size) && !has_any_mapping(start, size),
                  InvalidValue);
  call.submit_request({Operation::map_file, start, (const void *)handle->file_offset, size});
  mappings = new Span{{start, start + size}, handle, PROT_NONE, mappings};
  handle->mapping_count++;
  return call.get_status();
}

DBGTEST_EXPORT_DRIVER(MemUnmap, (void *address, size_t size)) {
  using namespace virtual_memory;
  ApiCall call;
  DBGTEST_TRY(call.synchronize());
  char *start = static_cast<char *>(address);
  DBGTEST_REQUIRE(has_whole_mappings(start, size), InvalidValue);
  call.submit_request({Operation::unmap_file, start, nullptr, size});
  for (char *next = start; next < start + size;) {
    Span *&span = find_span(mappings, next);
    next = span->range.last;
    span->handle->mapping_count--;
    free_if_unused(span->handle);
    remove_span(span);
  }
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemSetAccess,
                      (void *address, size_t size, const hipMemAccessDesc *access, size_t count)) {
  using namespace virtual_memory;
  ApiCall call;
  // A queued copy was validated with the current protection.
  DBGTEST_TRY(call.synchronize());
  char *start = static_cast<char *>(address);
  DBGTEST_REQUIRE(access && count && has_whole_mappings(start, size), InvalidValue);
  for (size_t index = 0; index < count; index++) {
    DBGTEST_TRY(validate_location(access[index].location));
  }
  const int protection = access[count - 1].flags;
  call.submit_request({Operation::protect, start, nullptr, size, protection});
  for (Span *span = mappings; span; span = span->next) {
    if (Range<char>{start, start + size}.contains(span->range.first)) span->protection = protection;
  }
  return hipSuccess;
}

DBGTEST_EXPORT_DRIVER(MemGetAccess,
                      (unsigned long long *flags, const hipMemLocation *location, void *address)) {
  using namespace virtual_memory;
  ApiCall call;
  const Span *span = find_span(mappings, address);
  DBGTEST_REQUIRE(flags && location && span, InvalidValue);
  *flags = span->protection;
  return validate_location(*location);
}

}  // namespace dbgtest
