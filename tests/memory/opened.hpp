#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <weft/fid.hpp>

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

// A destructor cannot throw.
inline void abort_on_error(ssize_t status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s\n", Refused(call, status).what());
  std::abort();
}

template <class T>
using Opened = UniqueFid<T, abort_on_error>;
template <class T>
inline constexpr OpenFid<Opened<T>, ok> opened;

}  // namespace weft::memory_test
