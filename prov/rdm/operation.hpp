#pragma once

#include "core/context.hpp"
#include "prov/rdm/wire.hpp"
#include "util/id_map.hpp"

namespace weft {

enum class OpKind : uint8_t {
  // These have not started, and can still be cancelled locally.
  kSend,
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

inline bool has_started(const Context& transmit) noexcept {
  return transmit.kind > OpKind::kAtomic;
}

inline Header header_of(Op op, const Context& transmit) noexcept {
  return Header::for_message(op, transmit.flags, transmit.tag, transmit.data);
}

// How a send ends whose receiver has given this verdict.
inline Status status_of(uint64_t verdict) noexcept {
  if (verdict == kReceived) return Status::kOk;
  return verdict == kCancelled ? Status::kCanceled : Status::kRemoteIo;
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
