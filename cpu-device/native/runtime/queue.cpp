// Starts and shuts down the device process, and implements the host's side of the request queue.
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/personality.h>
#include <sys/socket.h>

#include "../syscall.h"
#include "runtime.h"

namespace dbgtest {

bool send_all(int socket, const void *bytes, size_t size) {
  for (size_t offset = 0; offset < size;) {
    ssize_t count =
        ::send(socket, static_cast<const char *>(bytes) + offset, size - offset, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) offset += count;
  }
  return true;
}

bool receive_all(int socket, void *bytes, size_t size) {
  for (size_t offset = 0; offset < size;) {
    ssize_t count = recv(socket, static_cast<char *>(bytes) + offset, size - offset, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) offset += count;
  }
  return true;
}

namespace queue {

// The limit ensures that all replies fit in the socket buffer, so the two processes never both
// block in a write.
constexpr unsigned max_pending_requests = 64;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t host_pid, device_pid;
static int socket;
static uint64_t submitted_count;
static struct PendingRequest {
  uint64_t sequence_number;
  StreamKey stream;
} pending_requests[max_pending_requests];
static unsigned pending_count;
// A kernel's failure is recorded when the reply arrives, but reported only by a call that waits for
// the kernel.
static hipError_t known_failure, reported_failure;
static uint64_t failed_sequence_number;

static hipError_t to_api_error(waves::Fault fault) {
  switch (fault) {
    case waves::Fault::none: return hipSuccess;
    case waves::Fault::memory: return hipErrorIllegalAddress;
    case waves::Fault::illegal_instruction: return hipErrorIllegalInstruction;
    case waves::Fault::assertion: return hipErrorAssert;
    default: return hipErrorLaunchFailure;
  }
}

static void handle_device_loss() {
  if (errno == EFAULT) report_fatal_error("cannot copy to or from an invalid host address");
  known_failure = hipErrorLaunchFailure;
  failed_sequence_number = 0;
  pending_count = 0;
}

// Receives and records one reply. The reply's sequence number is 0 if the device process is gone.
static Reply receive_reply() {
  Reply reply;
  errno = 0;
  if (!receive_all(socket, &reply, sizeof reply)) {
    handle_device_loss();
    return {};
  }
  for (unsigned index = 0; index < pending_count && reply.finished; index++) {
    if (pending_requests[index].sequence_number == reply.sequence_number)
      pending_requests[index] = pending_requests[--pending_count];
  }
  if (!known_failure && (known_failure = to_api_error(reply.fault)))
    failed_sequence_number = reply.sequence_number;
  return reply;
}

static void drain_replies() {
  for (char byte; pending_count && recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;)
    receive_reply();
}

static StreamKey get_stream_key(Stream *stream) {
  return {stream, stream && is_nonblocking(stream)};
}

// Sends `request`, and returns the first reply to `request`.
static Reply send_request(Request request, const void *bytes) {
  drain_replies();
  while (pending_count == max_pending_requests) receive_reply();
  const StreamKey stream = get_stream_key(request.stream);
  request.sequence_number = ++submitted_count;
  request.is_stream_nonblocking = stream.is_nonblocking;
  pending_requests[pending_count++] = {request.sequence_number, stream};
  errno = 0;
  if (!send_all(socket, &request, sizeof request) ||
      (bytes && !send_all(socket, bytes, request.size))) {
    handle_device_loss();
    return {};
  }
  Reply reply;
  do reply = receive_reply();
  while (reply.sequence_number && reply.sequence_number != request.sequence_number);
  return reply;
}

// A set of submitted requests.
struct RequestFilter {
  uint64_t first_sequence_number, last_sequence_number;
  // Null for the requests of every stream.
  const StreamKey *stream;

  bool has_pending_request() const {
    for (unsigned index = 0; index < pending_count; index++) {
      const PendingRequest &pending = pending_requests[index];
      if (pending.sequence_number >= first_sequence_number &&
          pending.sequence_number <= last_sequence_number &&
          (!stream || stream->is_ordered_with(pending.stream)))
        return true;
    }
    return false;
  }
};

// Returns whether the requests of `filter` have finished, and if so reports an earlier failure.
static bool poll_requests(const RequestFilter &filter) {
  drain_replies();
  if (filter.has_pending_request()) return false;
  if (failed_sequence_number <= filter.last_sequence_number) reported_failure = known_failure;
  return true;
}

static void wait_for_requests(const RequestFilter &filter) {
  // The timeout ends the wait if another thread has received the reply.
  constexpr int timeout_milliseconds = 20;
  while (!poll_requests(filter)) {
    pollfd readable{socket, POLLIN};
    pthread_mutex_unlock(&lock);
    poll(&readable, 1, timeout_milliseconds);
    pthread_mutex_lock(&lock);
  }
}

// Starts the device process with the descriptors `fds`, which are in the order of DeviceFd. Returns
// the process's id, or a negated error number.
//
// A debugger must not follow the child as a fork of the program. The child therefore keeps the
// debugger's breakpoints until the exec, and calls no function.
static pid_t spawn_device_process(int (&&fds)[device_fd_end - device_socket_fd]) {
  const char *arguments[] = {program_invocation_name, device_argument, nullptr};
  if (long result = invoke_syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD)) return result;
  for (int &fd : fds) fd = invoke_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, device_fd_end);
  int next_fd = device_socket_fd;
  for (int fd : fds) invoke_syscall(SYS_dup2, fd, next_fd++);
  // Without address randomization, the host's layout would reuse the addresses of the host's
  // mappings.
  invoke_syscall(SYS_personality, invoke_syscall(SYS_personality, UINT32_MAX) ^ ADDR_COMPAT_LAYOUT);
  invoke_syscall(SYS_execve, long("/proc/self/exe"), long(arguments), long(environ));
  return invoke_syscall(SYS_exit_group, 1);
}

static waves::Variation read_variation() {
  waves::Variation variation = {};
  if (const char *text = getenv("DBGTEST_CPU_FILL"); text && *text) {
    char *end;
    const unsigned long byte = strtoul(text, &end, 10);
    if (*end || byte > UINT8_MAX)
      report_fatal_error("requires DBGTEST_CPU_FILL to be a decimal from 0 to 255, not ", text);
    variation.has_fill = true;
    variation.fill_byte = byte;
  }
  if (const char *text = getenv("DBGTEST_CPU_ORDER"); text && *text) {
    variation.is_reversed = !strcmp(text, "reverse");
    if (!variation.is_reversed && strcmp(text, "forward"))
      report_fatal_error("requires DBGTEST_CPU_ORDER to be `forward` or `reverse`, not ", text);
  }
  return variation;
}

static void start_device() {
  int sockets[2], liveness_pipe[2];
  const HostMemory memory = create_host_memory();
  const StartupMessage startup{memory.arenas, read_variation()};
  initialize_arenas(memory.arenas);
  host_pid = getpid();
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) ||
      pipe2(liveness_pipe, O_CLOEXEC)) {
    report_fatal_error("cannot start its process: ", strerror(errno));
  }
  device_pid = spawn_device_process({sockets[1], liveness_pipe[0], memory.shared_fd});
  if (device_pid < 0) report_fatal_error("cannot start its process: ", strerror(-device_pid));
  close(sockets[1]);
  close(liveness_pipe[0]);
  socket = sockets[0];
  Reply ready;
  if (!send_all(socket, &startup, sizeof startup) || !receive_all(socket, &ready, sizeof ready))
    report_fatal_error("process exited during startup");
  waves::notify_device_ready(device_pid);
}

// Runs after the destructors of the program's globals, which may free device memory. The device
// process exits when the host's exit closes the liveness pipe.
__attribute__((destructor)) static void close_device() {
  if (is_device_open()) waves::notify_device_closing();
  device_pid = 0;
}

}  // namespace queue

bool is_device_open() { return queue::device_pid > 0 && getpid() == queue::host_pid; }

void require_host() {
  if (waves::is_in_lane())
    report_fatal_error("does not support launches or runtime calls in device code");
}

ApiCall::ApiCall() {
  require_host();
  pthread_mutex_lock(&queue::lock);
  if (!queue::host_pid) queue::start_device();
  if (getpid() != queue::host_pid)
    report_fatal_error("cannot be used in a child that was forked after the first runtime call");
}

ApiCall::~ApiCall() { pthread_mutex_unlock(&queue::lock); }

uint64_t ApiCall::submit_request(const Request &request, const void *bytes) {
  queue::send_request(request, bytes);
  return queue::submitted_count;
}

void *ApiCall::execute_request(const Request &request, const void *bytes) {
  return queue::send_request(request, bytes).address;
}

void ApiCall::read(void *destination, const void *source, size_t size, Stream *stream) {
  using namespace queue;
  if (synchronize_stream(stream)) return;
  if (send_request({Operation::read, nullptr, source, size}, nullptr).finished &&
      !receive_all(queue::socket, destination, size))
    handle_device_loss();
}

hipError_t ApiCall::wait_for_request(uint64_t sequence_number) {
  queue::wait_for_requests({sequence_number, sequence_number});
  return get_status();
}

hipError_t ApiCall::poll_request(uint64_t sequence_number) {
  return queue::poll_requests({sequence_number, sequence_number}) ? get_status() : hipErrorNotReady;
}

hipError_t ApiCall::synchronize_stream(Stream *stream) {
  const StreamKey key = queue::get_stream_key(stream);
  queue::wait_for_requests({0, queue::submitted_count, &key});
  return get_status();
}

hipError_t ApiCall::poll_stream(Stream *stream) {
  const StreamKey key = queue::get_stream_key(stream);
  return queue::poll_requests({0, queue::submitted_count, &key}) ? get_status() : hipErrorNotReady;
}

hipError_t ApiCall::synchronize() {
  queue::wait_for_requests({0, queue::submitted_count});
  return get_status();
}

bool ApiCall::is_busy() {
  queue::drain_replies();
  return queue::pending_count;
}

hipError_t ApiCall::get_status() const { return record_error(queue::reported_failure); }

void ApiCall::clear_fault() {
  synchronize();
  queue::known_failure = queue::reported_failure = hipSuccess;
  submit_request({Operation::clear_fault});
}

}  // namespace dbgtest
