#pragma once

#include "core/context.hpp"
#include "prov/rdm/wire.hpp"
#include "util/id_map.hpp"

namespace weft {

enum class OpKind : uint8_t {
  // These have not started, and can still be cancelled locally.
  kSend,
  kCollective,  // a message of a collective, or the collective itself
  kRma,
  kAtomic,
  // Starting gives each the protocol that owns it from then on.
  kEagerSend,
  kRendezvousSend,
  kRdma,    // RMA that the link carries out
  kServed,  // an atomic, or RMA, that the target's CPU carries out

  kReceive,
  kMultiReceive,  // a buffer, of which each message gets a kReceive
  kPiece,         // a part of a large transfer, on one of several links
  kClose,         // an association's own wait for its kClose packet to arrive
};

namespace rdm {

// The completion levels that need a word from the peer's process, and those that need anything.
inline constexpr uint64_t kProcessLevels = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
inline constexpr uint64_t kRemoteLevels = FI_TRANSMIT_COMPLETE | kProcessLevels;

inline bool awaits_delivery(const Context& rma) noexcept {
  return (rma.flags & FI_WRITE) != 0 && (rma.flags & kProcessLevels) != 0;
}

inline bool has_started(const Context& transmit) noexcept {
  return transmit.kind > OpKind::kAtomic;
}

inline Header header_of(Op op, const Context& transmit) noexcept {
  return Header::for_message(op, transmit.flags, transmit.tag, transmit.data);
}

// The most of an operation's data that a packet with this much room can take.
inline size_t payload_limit(const Context& transmit, size_t room) noexcept {
  return transmit.device ? std::min(room, hmem::Stage::kSize) : room;
}

// Finds such a part of the first `total` bytes of an operation's buffers in host memory, where it
// stays until the next call. False if device memory could not be copied.
inline bool find_payload(const Context& transmit, size_t total, size_t offset, size_t size,
                         SmallVector<iovec>& payload) noexcept {
  if (transmit.device && size != 0)
    return transmit.device->view(transmit.iovs(), total, offset, size, payload);
  payload = slice(transmit.iovs(), offset, size);
  return true;
}

// False if device memory has failed, now or before.
inline bool settle(const Context& operation) noexcept {
  return !operation.device || operation.device->settle();
}

// How a send ends whose receiver has given this verdict.
inline Status status_of(uint64_t verdict) noexcept {
  if (verdict == kReceived) return Status::kOk;
  return verdict == kCancelled ? Status::kCanceled : Status::kRemoteIo;
}

// How an operation ends whose target has given this result.
inline Status status_of(Request::Result result) noexcept {
  switch (result) {
    case Request::Result::kDone:
    case Request::Result::kNotShared: return Status::kOk;
    case Request::Result::kRefused: return Status::kNoAccess;
    case Request::Result::kShutOut: return Status::kCanceled;
    default: return Status::kRemoteIo;
  }
}

// The sends of an association that wait for their receiver's verdict, by their id on the wire.
class SendIds {
 public:
  void assign(Context& send) {
    do {
      send.id = ++last_;
    } while (by_id_.find(send.id) != nullptr);
    by_id_.insert(send.id, send);
  }
  void erase(const Context& send) noexcept { by_id_.erase(send.id); }

  // Null unless a send of this kind has the id.
  Context* find(uint32_t id, OpKind kind) const noexcept {
    Context* send = by_id_.find(id);
    return send != nullptr && send->kind == kind ? send : nullptr;
  }

 private:
  uint32_t last_ = 0;
  IdMap<Context> by_id_;
};

}  // namespace rdm
}  // namespace weft
