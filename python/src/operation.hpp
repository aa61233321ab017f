#pragma once

#include <rdma/fabric.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "buffer.hpp"

namespace weft::python {

// A transfer of more bytes is large. A call that may copy one runs without the GIL.
inline constexpr size_t kBriefCopy = 16384;

// One transfer, and its libfabric context. The endpoint holds it while it is in flight, whatever
// becomes of the request.
struct Operation : std::enable_shared_from_this<Operation> {
  enum class Kind { kSend, kRecv, kWrite, kRead, kFetchAdd };

  explicit Operation(Kind which) noexcept : kind(which) {}

  const char* name() const noexcept {
    constexpr const char* kNames[] = {"send", "recv", "write", "read", "fetch_add"};
    return kNames[static_cast<size_t>(kind)];
  }
  // Whether a wait for it is over.
  bool settled() const noexcept { return done || abandoned; }
  // For one that has completed.
  bool was_large() const noexcept {
    return (kind == Kind::kRecv ? size : buffer.size()) > kBriefCopy;
  }

  const Kind kind;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  int64_t addend = 0;
  int64_t fetched = 0;

  // Under the GIL.
  Buffer buffer;
  std::optional<size_t> place;  // in the endpoint's Flight

  // Written under the endpoint's mutex, before `done`.
  size_t size = 0;  // of the message, even if it did not fit
  uint64_t tag = 0;
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  int error = 0;
  std::string device_error;

  std::atomic<bool> done{false};
  std::atomic<bool> abandoned{false};  // its request is closed
};

using OperationPtr = std::shared_ptr<Operation>;

}  // namespace weft::python
