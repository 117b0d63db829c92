// The memory that the host process and the device process map at the same addresses, and the host
// memory that the device process must not access.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime.h"

// The session reads this range to recognize a watchpoint on managed memory.
extern "C" {
dbgtest::Range<char> dbgtest_shared_arena;
}

namespace dbgtest {
namespace address_space {

// Neither process's default layout uses this address.
constexpr uintptr_t preferred_arena_address = uintptr_t(1) << 45;
constexpr size_t max_snapshot_size = 1 << 20;

// The file contains the shared arena, the executable's __managed__ variables, and a snapshot of the
// host's variables, followed by the __managed__ variables of shared objects and the physical memory
// of virtual memory management.
static int shared_fd;
static size_t shared_file_size;

static void *map_memory(void *address, size_t size, int protection, int flags, int fd = -1,
                        size_t offset = 0) {
  void *mapping = mmap(address, size, protection, flags | MAP_NORESERVE, fd, offset);
  if (mapping == MAP_FAILED) {
    report_fatal_error("cannot reserve 8 GiB of address space; raise `ulimit -v`: ",
                       strerror(errno));
  }
  return mapping;
}

static void map_shared_file(Range<char> range, size_t offset, bool is_accessible) {
  if (!range.get_size()) return;
  map_memory(range.first, range.get_size(), PROT_NONE, MAP_SHARED | MAP_FIXED, shared_fd, offset);
  set_accessible(range.first, range.get_size(), is_accessible);
}

// A system call triggers neither a watchpoint nor a sanitizer.
static void write_shared_file(Range<char> range, size_t offset) {
  syscall(SYS_pwrite64, shared_fd, range.first, range.get_size(), offset);
}

// Maps the device arena and the shared arena, and returns the device arena's address.
static char *map_arenas(void *preferred_address) {
  auto *start = static_cast<char *>(
      map_memory(preferred_address, 2 * arena_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS));
  set_accessible(start, arena_size, false);
  dbgtest_shared_arena = {start + arena_size, start + 2 * arena_size};
  map_shared_file(dbgtest_shared_arena, 0, false);
  return start;
}

// Calls `action(range, file_offset)` for each range of host variables that the snapshot includes.
template <class Action> static void for_each_snapshot_range(Action action) {
  size_t offset = arena_size + dbgtest_image.managed.get_size();
  for (Range<char> range : (Range<char>[]){dbgtest_image.host_data, dbgtest_image.host_bss}) {
    if (range.get_size() > max_snapshot_size) continue;
    action(range, offset);
    offset += max_snapshot_size;
  }
}

}  // namespace address_space

HostMemory create_host_memory() {
  using namespace address_space;
  const Range<char> managed = dbgtest_image.managed;
  shared_fd = memfd_create("dbgtest-shared", MFD_CLOEXEC);
  shared_file_size = arena_size + managed.get_size() + 2 * max_snapshot_size;
  if (shared_fd < 0 || ftruncate(shared_fd, shared_file_size))
    report_fatal_error("cannot create its shared memory: ", strerror(errno));
  write_shared_file(managed, arena_size);
  map_shared_file(managed, arena_size, true);
  return {shared_fd, map_arenas(reinterpret_cast<void *>(preferred_arena_address))};
}

bool allocate_file_range(size_t *offset, size_t size) {
  using namespace address_space;
  if (ftruncate(shared_fd, shared_file_size + size)) return false;
  *offset = shared_file_size;
  shared_file_size += size;
  return true;
}

void free_file_range(size_t offset, size_t size) {
  fallocate(address_space::shared_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

void update_host_snapshot() {
  address_space::for_each_snapshot_range(address_space::write_shared_file);
}

void map_host_memory(HostMemory memory) {
  using namespace address_space;
  shared_fd = memory.shared_fd;
  if (map_arenas(memory.arenas) != memory.arenas)
    report_fatal_error("cannot map device memory at the host's address");
  map_shared_file(dbgtest_image.managed, arena_size, true);
  for (Range<char> range : (Range<char>[]){dbgtest_image.host_data, dbgtest_image.host_bss})
    munmap(range.first, range.get_size());
  // A debugger ignores the protection, and reads the values that the variables had at the launch.
  for_each_snapshot_range(
      [](Range<char> range, size_t offset) { map_shared_file(range, offset, false); });
  mprotect(dbgtest_image.host_constants.first, dbgtest_image.host_constants.get_size(), PROT_NONE);
}

SharedRange share_managed_variables(const Image &image) {
  using namespace address_space;
  const size_t offset = shared_file_size;
  shared_file_size += image.managed.get_size();
  write_shared_file(image.managed, offset);
  map_shared_file(image.managed, offset, true);
  return {image.managed, offset};
}

void map_image_memory(const Image &image, SharedRange managed) {
  using namespace address_space;
  map_shared_file(image.managed, managed.file_offset, true);
  // A kernel may receive the host's address of a variable.
  mmap(managed.host_range.first, managed.host_range.get_size(), PROT_READ | PROT_WRITE,
       MAP_SHARED | MAP_FIXED_NOREPLACE, shared_fd, managed.file_offset);
  for (Range<char> range : (Range<char>[]){image.host_data, image.host_bss, image.host_constants})
    mprotect(range.first, range.get_size(), PROT_NONE);
}

void vacate_host_heap() {
  // With the program break blocked, malloc uses mmap.
  void *heap_end = reinterpret_cast<void *>(round_up_to_pages(uintptr_t(sbrk(0))));
  mmap(heap_end, page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

void protect_host_stack() {
  static char *empty_environment;
  environ = &empty_environment;
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return;
  char line[512], *start, *end;
  while (fgets(line, sizeof line, maps)) {
    if (strstr(line, " [stack]\n") && sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2) {
      mprotect(start, end - start, PROT_NONE);
    }
  }
  fclose(maps);
}

}  // namespace dbgtest
