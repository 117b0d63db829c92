// The runtime API functions that are implemented in terms of the functions in api.h.
#pragma once

typedef void (*DBGTEST_API(StreamCallback_t))(DBGTEST_STREAM, DBGTEST_API(Error_t) status,
                                              void *data);

DBGTEST_DEFINE(StreamCreateWithFlags)(DBGTEST_API(Stream_t) * stream, unsigned flags) {
  return DBGTEST_API(StreamCreateWithPriority)(stream, flags, 0);
}
DBGTEST_DEFINE(StreamCreate)(DBGTEST_API(Stream_t) * stream) {
  return DBGTEST_API(StreamCreateWithFlags)(stream, 0);
}
DBGTEST_DEFINE(StreamAddCallback)(DBGTEST_STREAM, DBGTEST_API(StreamCallback_t) callback,
                                  void *data, unsigned flags) {
  DBGTEST_REQUIRE(callback && !flags, InvalidValue);
  DBGTEST_API(Error_t) status = DBGTEST_API(StreamSynchronize)(stream);
  if (status == DBGTEST_API(ErrorStreamCaptureUnsupported)) return status;
  callback(stream, status, data);
  return DBGTEST_API(Success);
}
DBGTEST_DEFINE(EventCreate)(DBGTEST_API(Event_t) * event, unsigned flags = 0) {
  return DBGTEST_API(EventCreateWithFlags)(event, flags);
}
DBGTEST_DEFINE(EventRecordWithFlags)(DBGTEST_EVENT, DBGTEST_STREAM = nullptr, unsigned flags = 0) {
  DBGTEST_REQUIRE(!flags, NotSupported);
  return DBGTEST_API(EventRecord)(event, stream);
}

template <class T> DBGTEST_DEFINE(Malloc)(T **address, size_t size) {
  return DBGTEST_API(Malloc)((void **)address, size);
}
template <class T> DBGTEST_DEFINE(MallocAsync)(T **address, size_t size, DBGTEST_API(Stream_t)) {
  return DBGTEST_API(Malloc)(address, size);
}
template <class T> DBGTEST_DEFINE(MallocManaged)(T **address, size_t size, unsigned flags = 1) {
  return DBGTEST_API(MallocManaged)((void **)address, size, flags);
}
template <class T> DBGTEST_DEFINE(HostGetDevicePointer)(T **address, void *host, unsigned flags) {
  return DBGTEST_API(HostGetDevicePointer)((void **)address, host, flags);
}

// Pinned memory is shared with the device process, like managed memory with no attachment.
template <class T> DBGTEST_DEFINE(HostAlloc)(T **address, size_t size, unsigned) {
  return DBGTEST_API(MallocManaged)(address, size, 0);
}
template <class T> DBGTEST_DEFINE(MallocHost)(T **address, size_t size, unsigned flags = 0) {
  return DBGTEST_API(HostAlloc)(address, size, flags);
}

#ifdef __HIPCC__
template <class T> DBGTEST_DEFINE(HostMalloc)(T **address, size_t size, unsigned flags = 0) {
  return hipHostAlloc(address, size, flags);
}
DBGTEST_DEFINE(HostFree)(void *address) { return hipFreeHost(address); }
DBGTEST_DEFINE(Init)(unsigned) { return hipSetDevice(0); }
typedef void *hipDeviceptr_t;
#define DBGTEST_DIRECTED_COPY(name, kind)                                         \
  DBGTEST_DEFINE(name)(void *destination, const void *source, size_t size) {      \
    return hipMemcpy(destination, source, size, kind);                            \
  }                                                                               \
  DBGTEST_DEFINE(name##Async)(void *destination, const void *source, size_t size, \
                              DBGTEST_STREAM) {                                   \
    return hipMemcpyAsync(destination, source, size, kind, stream);               \
  }
DBGTEST_DIRECTED_COPY(MemcpyHtoD, hipMemcpyHostToDevice)
DBGTEST_DIRECTED_COPY(MemcpyDtoH, hipMemcpyDeviceToHost)
DBGTEST_DIRECTED_COPY(MemcpyDtoD, hipMemcpyDeviceToDevice)
DBGTEST_DEFINE(MemcpyWithStream)(void *destination, const void *source, size_t size, DBGTEST_KIND,
                                 DBGTEST_STREAM) {
  DBGTEST_TRY(hipMemcpyAsync(destination, source, size, kind, stream));
  return hipStreamSynchronize(stream);
}
#endif

namespace dbgtest {
struct Symbol {
  char *address;
  size_t size;
  // A symbol is passed by reference, or as an untyped address with an unknown size.
  template <class T>
  DBGTEST_INTERNAL Symbol(T &variable) : address((char *)&variable), size(sizeof variable) {}
  DBGTEST_INTERNAL Symbol(const void *address) : address((char *)address), size(SIZE_MAX) {}
};
}  // namespace dbgtest

DBGTEST_DEFINE(GetSymbolAddress)(void **address, dbgtest::Symbol symbol) {
  *address = symbol.address;
  return DBGTEST_API(DbgtestSymbol)(symbol.address, symbol.size, 0, 0);
}
DBGTEST_DEFINE(MemcpyToSymbol)(dbgtest::Symbol symbol, const void *source, size_t size,
                               size_t offset = 0, DBGTEST_KIND = DBGTEST_API(MemcpyHostToDevice)) {
  DBGTEST_TRY(DBGTEST_API(DbgtestSymbol)(symbol.address, symbol.size, offset, size));
  return DBGTEST_API(Memcpy)(symbol.address + offset, source, size, kind);
}
DBGTEST_DEFINE(MemcpyFromSymbol)(void *destination, dbgtest::Symbol symbol, size_t size,
                                 size_t offset = 0,
                                 DBGTEST_KIND = DBGTEST_API(MemcpyDeviceToHost)) {
  DBGTEST_TRY(DBGTEST_API(DbgtestSymbol)(symbol.address, symbol.size, offset, size));
  return DBGTEST_API(Memcpy)(destination, symbol.address + offset, size, kind);
}
DBGTEST_DEFINE(MemcpyToSymbolAsync)(dbgtest::Symbol symbol, const void *source, size_t size,
                                    size_t offset = 0,
                                    DBGTEST_KIND = DBGTEST_API(MemcpyHostToDevice),
                                    DBGTEST_STREAM = nullptr) {
  DBGTEST_TRY(DBGTEST_API(DbgtestSymbol)(symbol.address, symbol.size, offset, size));
  return DBGTEST_API(MemcpyAsync)(symbol.address + offset, source, size, kind, stream);
}
DBGTEST_DEFINE(MemcpyFromSymbolAsync)(void *destination, dbgtest::Symbol symbol, size_t size,
                                      size_t offset = 0,
                                      DBGTEST_KIND = DBGTEST_API(MemcpyDeviceToHost),
                                      DBGTEST_STREAM = nullptr) {
  DBGTEST_TRY(DBGTEST_API(DbgtestSymbol)(symbol.address, symbol.size, offset, size));
  return DBGTEST_API(MemcpyAsync)(destination, symbol.address + offset, size, kind, stream);
}
DBGTEST_DEFINE(GetSymbolSize)(size_t *size, dbgtest::Symbol symbol) {
  return DBGTEST_API(DbgtestSymbolSize)(size, symbol.address);
}
