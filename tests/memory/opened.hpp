#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <stdexcept>
#include <string>

// Ownership of libfabric's objects, and its error codes as exceptions.
namespace weft::memory_test {

// A call returned an error code.
struct Refused : std::runtime_error {
  Refused(const char* call, ssize_t code)
      : runtime_error(std::string(call) + ": " + fi_strerror(static_cast<int>(-code))),
        status(code) {}
  ssize_t status;
};

inline void ok(ssize_t status, const char* call) {
  if (status < 0) throw Refused(call, status);
}

struct Closer {
  void operator()(void* object) const noexcept {
    if (fi_close(static_cast<fid*>(object)) != 0) std::abort();
  }
};
template <class T>
using Opened = std::unique_ptr<T, Closer>;

// Calls `open` with a place for the new object.
template <class T, class Open>
Opened<T> opened(const char* call, Open open) {
  T* object = nullptr;
  ok(open(&object), call);
  return Opened<T>(object);
}

}  // namespace weft::memory_test
