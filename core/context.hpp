#pragma once

#include <rdma/fabric.h>

#include <array>
#include <memory>

#include "util/bytes.hpp"
#include "util/list.hpp"
#include "util/status.hpp"

namespace weft {

inline constexpr size_t kIovLimit = 4;
inline constexpr size_t kInjectSize = 192;

// The arguments of any form of send, receive or RMA call. `flags` has the endpoint's defaults
// applied, and the operation's kind as its completion will report it.
struct Transfer {
  Iovs iovs;
  void** descriptors;
  fi_addr_t address;
  void* user;
  uint64_t flags;
  uint64_t data;
  uint64_t tag;
  uint64_t ignore;
};

// What only a large operation needs, such as registrations. It ends with its context.
class Attachment {
 public:
  virtual ~Attachment() = default;
};

// An operation that outlives the call that posted it. It is on one list at a time.
struct Context : ListHook<> {
  Iovs iovs() const noexcept { return {iov.data(), iov_count}; }

  // Frees the application's buffer, as FI_INJECT asks. The data must fit kInjectSize.
  void keep_copy() noexcept {
    gather(copy.data(), iovs());
    iov[0] = {copy.data(), capacity};
    iov_count = 1;
  }

  void* user;
  uint64_t flags;
  uint64_t data;
  uint64_t tag;
  uint64_t ignore;
  const void* source;  // of a receive: the only peer that it accepts, or null
  uint64_t order;      // its place among posted receives, or in a send queue
  size_t capacity;     // of the buffers
  size_t received;     // the length of the message that arrived, whether or not it fits
  Status status;
  uint32_t id;  // its name on the wire
  uint8_t pattern;
  uint8_t iov_count;
  std::unique_ptr<Attachment> attachment;
  std::array<iovec, kIovLimit> iov;
  std::array<std::byte, kInjectSize> copy;
};

}  // namespace weft
