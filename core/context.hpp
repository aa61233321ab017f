#pragma once

#include <rdma/fabric.h>

#include <array>
#include <memory>

#include "core/access.hpp"
#include "core/hmem/buffers.hpp"
#include "util/list.hpp"
#include "util/status.hpp"

namespace weft {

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
  // If any buffer is device memory. An RDM endpoint moves it into the operation.
  std::unique_ptr<hmem::Buffers>* device = nullptr;
};

struct Context;

// What a lower layer keeps for as long as an operation or an object lasts, such as registrations.
class Attachment {
 public:
  virtual ~Attachment() = default;
  // A MSG endpoint calls it before it reports the operation.
  virtual void on_end(Context& /*operation*/) noexcept {}
};

// The kinds of an RDM endpoint's operations, which prov/rdm/operation.hpp lists.
enum class OpKind : uint8_t;

// An operation that outlives the call that posted it. It is on one list at a time.
struct Context : ListHook<> {
  Iovs iovs() const noexcept { return {iov.data(), iov_count}; }

  bool succeeded() const noexcept { return status == Status::kOk && received <= capacity; }

  // Where the data of a read or of a fetching atomic goes.
  Iovs results() const noexcept { return (flags & FI_ATOMIC) != 0 ? access->result.all() : iovs(); }
  // For an operation that has ended.
  void unstage() const noexcept {
    if (access == nullptr || access->staged == nullptr || status != Status::kOk) return;
    scatter(results(), {access->staged, access->size});
  }

  // Copies the first bytes of one of its lists. A failure shows in `device`.
  void read(Iovs list, size_t size, std::byte* to) const noexcept {
    device ? void(device->read(list, size, to)) : gather(to, slice(list, 0, size).all());
  }
  // Puts data into one of its lists, as far as it fits. `device` may hold it back until settle().
  void write(Iovs list, size_t offset, Bytes bytes) const noexcept {
    device ? void(device->write(list, offset, bytes))
           : scatter(slice(list, offset, bytes.size()).all(), bytes);
  }
  // Null unless this part of its buffers is device memory.
  hmem::Region* region_of(const iovec& part) const noexcept {
    return device ? device->region_of(part) : nullptr;
  }

  // Copies the data, so that FI_INJECT's caller may reuse its buffers. The data must fit
  // kInjectSize.
  void keep_copy() noexcept {
    read(iovs(), capacity, copy.data());
    iov[0] = {copy.data(), capacity};
    iov_count = 1;
    if (access == nullptr || access->compare.count == 0) return;
    read(access->compare.all(), access->size, access->compare_copy.data());
    access->compare = {{iovec{access->compare_copy.data(), access->size}}, 1};
  }

  void* user;
  uint64_t flags;
  uint64_t data;
  uint64_t tag;
  uint64_t ignore;
  const void* source;  // of a receive: the only peer that it accepts, or null; then the sender
  uint64_t order;      // its place among posted receives, or in a send queue
  size_t capacity;     // of the buffers
  size_t received;     // the length of the message that arrived, whether or not it fits
  Status status;
  Status verdict;  // of a send: what its receiver has said, until the send can end with that
  uint32_t id;     // its name on the wire
  OpKind kind;
  uint8_t iov_count;
  uint8_t state;  // in the state machine of its kind
  uint8_t pattern;
  uint8_t pieces = 0;    // how many have it as their `whole`, of a transfer over several links
  bool indexed = false;  // true while PostedReceives has it in the index for cancelling
  std::unique_ptr<Attachment> attachment;
  std::unique_ptr<hmem::Buffers> device;  // null unless a buffer is device memory
  KeptAccess* access = nullptr;           // of RMA, an atomic, or a large message under way
  Context* whole = nullptr;  // the FI_MULTI_RECV buffer, or the transfer, that it is a part of
  std::array<iovec, kIovLimit> iov;
  std::array<std::byte, kInjectSize> copy;
};

}  // namespace weft
