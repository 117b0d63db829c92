// The device process, which executes the host's requests.
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#include "runtime.h"

namespace dbgtest {

alignas(256) char dynamic_shared[max_shared_bytes];

namespace device {

// The number of lane runs after which a launch is long-running: about 0.1 seconds.
constexpr uint64_t long_run_threshold = 1 << 21;

// A request that waits for other requests, or a running launch.
struct PendingRequest {
  Request request;
  char *payload;
  // The address of each argument of a running launch, or null.
  void **arguments;
  PendingRequest *next;
};

// In order of submission.
static PendingRequest *pending_requests;
// The sequence number of the request whose first reply the host waits for, or 0.
static uint64_t unanswered_sequence_number;
// After a fault the device runs no more kernels, like a GPU with a lost context.
static waves::Fault fault;

static bool is_traced() {
  char status[4096] = {};
  int status_fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  return status_fd >= 0 && read(status_fd, status, sizeof status - 1) > 0 &&
         !strstr(status, "TracerPid:\t0\n");
}

// Waits so that a debugger observes the host's exit first. gdbserver fails if two processes exit
// simultaneously.
static void exit_after_host(int = 0) {
  if (is_traced()) sleep(10);
  _exit(0);
}

static void send_reply(uint64_t sequence_number, bool finished, const void *address = nullptr) {
  if (sequence_number == unanswered_sequence_number) unanswered_sequence_number = 0;
  Reply reply{sequence_number, finished, fault, const_cast<void *>(address)};
  if (!send_all(device_socket_fd, &reply, sizeof reply)) exit_after_host();
}

static void receive_from_host(void *bytes, size_t size) {
  if (!receive_all(device_socket_fd, bytes, size)) exit_after_host();
}

static void *allocate_memory(size_t size) {
  void *memory = nullptr;
  if (posix_memalign(&memory, 256, size + 1)) report_fatal_error("ran out of memory");
  return memory;
}

static void finish_request(PendingRequest &pending, const void *address = nullptr) {
  const Request &request = pending.request;
  send_reply(request.sequence_number, true, address);
  if (request.operation == Operation::read)
    send_all(device_socket_fd, request.source, request.size);
  PendingRequest **link = &pending_requests;
  while (*link != &pending) link = &(*link)->next;
  *link = pending.next;
  free(pending.payload);
  free(pending.arguments);
  free(&pending);
}

static void finish_kernel(void *pending, waves::Fault kernel_fault) {
  if (fault == waves::Fault::none) fault = kernel_fault;
  fflush(stdout);
  finish_request(*static_cast<PendingRequest *>(pending));
}

static void start_kernel(PendingRequest &pending) {
  const Kernel &kernel = *static_cast<const Kernel *>(pending.request.source);
  const LaunchConfig &config = pending.request.config;
  pending.arguments =
      static_cast<void **>(allocate_memory(kernel.signature->parameter_count * sizeof(void *)));
  for_each_parameter(*kernel.signature, [&](size_t index, size_t offset) {
    pending.arguments[index] = pending.payload + offset;
  });
  waves::start_grid({{config.blocks.x, config.blocks.y, config.blocks.z},
                     {config.threads.x, config.threads.y, config.threads.z},
                     config.wave_size,
                     config.has_independent_lanes,
                     config.is_cooperative,
                     pending.request.image->shared,
                     {dynamic_shared, dynamic_shared + config.shared_bytes},
                     kernel.signature->invoke,
                     kernel.function,
                     pending.arguments,
                     finish_kernel,
                     &pending});
}

static void start_request(PendingRequest &pending) {
  const Request &request = pending.request;
  switch (request.operation) {
    case Operation::map:
      if (!set_accessible(request.destination, request.size, true))
        report_fatal_error("failed to map memory: ", strerror(errno));
      if (waves::variation.has_fill)
        memset(request.destination, waves::variation.fill_byte, round_up_to_pages(request.size));
      break;
    case Operation::unmap:
      if (madvise(request.destination, request.size, MADV_REMOVE))
        madvise(request.destination, request.size, MADV_DONTNEED);
      set_accessible(request.destination, request.size, false);
      break;
    case Operation::map_file:
      if (mmap(request.destination, request.size, PROT_NONE, MAP_SHARED | MAP_FIXED_NOREPLACE,
               device_shared_fd, off_t(request.source)) != request.destination)
        report_fatal_error("failed to map memory: ", strerror(errno));
      break;
    case Operation::unmap_file: munmap(request.destination, request.size); break;
    case Operation::protect: mprotect(request.destination, request.size, request.byte); break;
    case Operation::clear_fault: fault = waves::Fault::none; break;
    case Operation::load_image:
      return finish_request(pending,
                            load_device_image(*reinterpret_cast<ImageRequest *>(pending.payload)));
    case Operation::unload_image:
      unload_device_image(request.image);
      // The host's addresses of the image's __managed__ variables.
      munmap(request.destination, request.size);
      break;
    case Operation::write:
      if (pending.payload) memcpy(request.destination, pending.payload, request.size);
      break;
    case Operation::copy: memmove(request.destination, request.source, request.size); break;
    case Operation::fill: memset(request.destination, request.byte, request.size); break;
    case Operation::timestamp:
      clock_gettime(CLOCK_MONOTONIC, static_cast<timespec *>(request.destination));
      break;
    case Operation::launch:
      if (fault == waves::Fault::none) return start_kernel(pending);
      break;
    case Operation::read:
    case Operation::wait: break;
  }
  finish_request(pending);
}

static bool must_wait(const PendingRequest &pending) {
  const Request &request = pending.request;
  if (request.operation < Operation::write) return false;
  const StreamKey stream{request.stream, request.is_stream_nonblocking};
  for (const PendingRequest *earlier = pending_requests; earlier != &pending;
       earlier = earlier->next) {
    const Request &other = earlier->request;
    if (other.sequence_number == request.dependency ||
        stream.is_ordered_with({other.stream, other.is_stream_nonblocking}))
      return true;
  }
  return false;
}

static void start_ready_requests() {
  for (PendingRequest *pending = pending_requests, *next; pending; pending = next) {
    next = pending->next;
    if (!pending->arguments && !must_wait(*pending)) start_request(*pending);
  }
}

static void receive_request() {
  PendingRequest **link = &pending_requests;
  while (*link) link = &(*link)->next;
  *link = static_cast<PendingRequest *>(allocate_memory(sizeof **link));
  PendingRequest &pending = **link;
  pending = {};
  const Request &request = pending.request;
  receive_from_host(&pending.request, sizeof request);
  unanswered_sequence_number = request.sequence_number;
  const bool is_waiting = must_wait(pending);
  if (request.operation == Operation::write && !is_waiting) {
    receive_from_host(request.destination, request.size);
  } else if (request.operation == Operation::write || request.operation == Operation::launch ||
             request.operation == Operation::load_image) {
    pending.payload = static_cast<char *>(allocate_memory(request.size));
    receive_from_host(pending.payload, request.size);
  }
  is_waiting ? send_reply(request.sequence_number, false) : start_request(pending);
}

static bool has_new_request() {
  char byte;
  return recv(device_socket_fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
}

static void serve_requests() {
  StartupMessage startup;
  receive_from_host(&startup, sizeof startup);
  map_host_memory({device_shared_fd, startup.arenas});
  waves::variation = startup.variation;
  waves::prepare_device();
  waves::add_image(dbgtest_image);
  protect_host_stack();
  send_reply(0, true);
  for (uint64_t lane_run_count = 0;;) {
    if (!waves::has_running_grids() || (!unanswered_sequence_number && has_new_request())) {
      receive_request();
      lane_run_count = 0;
    }
    if (waves::has_running_grids()) lane_run_count += waves::run_next_block();
    if (unanswered_sequence_number && lane_run_count >= long_run_threshold)
      send_reply(unanswered_sequence_number, false);
    start_ready_requests();
  }
}

[[noreturn]] static void run_device_process(const char *program_path) {
  vacate_host_heap();
#ifdef SYS_close_range
  // A pipe of the host must reach EOF when the host closes the pipe.
  syscall(SYS_close_range, device_fd_end, ~0u, 0);
#endif
  prctl(PR_SET_NAME, basename(program_path));
  // SIGALRM terminates even a spinning kernel, and debuggers deliver SIGALRM without stopping.
  // PR_SET_PDEATHSIG would fire when the forking thread exits.
  signal(SIGALRM, exit_after_host);
  fcntl(device_liveness_fd, F_SETOWN, getpid());
  fcntl(device_liveness_fd, F_SETSIG, SIGALRM);
  fcntl(device_liveness_fd, F_SETFL, O_ASYNC);
  // Under Yama, a debugger may otherwise attach only to its descendants.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  // Only the host process should receive signals from the terminal.
  setpgid(0, 0);
  signal(SIGTTOU, SIG_IGN);
  sigset_t empty_set;
  sigemptyset(&empty_set);
  sigprocmask(SIG_SETMASK, &empty_set, nullptr);
  static char line[BUFSIZ];
  setvbuf(stdout, line, _IOLBF, sizeof line);

  // The stack is a separate mapping above a guard page, because LLDB's core files omit the part of
  // a mapping below a stack pointer.
  constexpr size_t guard_size = 4096, stack_size = 256 << 10;
  auto *stack = static_cast<char *>(
      mmap(nullptr, guard_size + stack_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (stack == MAP_FAILED || mprotect(stack + guard_size, stack_size, PROT_READ | PROT_WRITE)) {
    report_fatal_error("failed to allocate its stack: ", strerror(errno));
  }
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack + guard_size, 0, stack_size};
  makecontext(&context, serve_requests, 0);
  setcontext(&context);
  _exit(1);
}

}  // namespace device

// The executable's first initializer, so the device process runs no constructor of the program.
extern "C" void dbgtest_enter_process(int argument_count, char **arguments) {
  if (argument_count == 2 && !strcmp(arguments[1], device_argument))
    device::run_device_process(arguments[0]);
}

}  // namespace dbgtest
