#pragma once

#include <cstdint>

namespace weft::rdm {

// The life of an association. Its link may break and be replaced in any state.
//
// An idle one is closed without either application seeing it. Each side sends kClose once all of
// its own operations have ended and its packets have arrived, and starts no more. When that packet
// has reached the peer's host, another association can follow at once, so neither side waits for
// the other's process. The follower starts with a kFollows, and so cannot overtake it. The link is
// closed when both sides have sent kClose.
enum class AssociationState : uint8_t {
  kConnecting,
  // These three start operations.
  kOpen,
  kDraining,    // we want to close, and wait for our operations to end
  kPeerClosed,  // the same, after the peer's kClose
  // In these two, new operations wait in the backlog until our kClose has arrived.
  kCloseSent,
  kBothSent,    // we have also had the peer's kClose
  kHalfClosed,  // ours has arrived, and the peer's has not come
  // These two are final.
  kClosed,  // the backlog is not at fault, and moves to another association
  kBroken,  // the backlog fails
};

enum class AssociationInput : uint8_t {
  kLinkUp,
  kIdle,
  kCloseSent,
  kCloseArrived,
  kCloseReceived,
  kLinkLost,
  kFailure,
};

// An input that means nothing in a state leaves it as it is.
constexpr AssociationState transition(AssociationState from, AssociationInput input) noexcept {
  using enum AssociationState;
  using Input = AssociationInput;
  switch (input) {
    case Input::kLinkUp: return from == kConnecting ? kOpen : from;
    case Input::kIdle: return from == kOpen ? kDraining : from;
    case Input::kCloseSent:
      if (from == kDraining) return kCloseSent;
      return from == kPeerClosed ? kBothSent : from;
    case Input::kCloseArrived:
      if (from == kCloseSent) return kHalfClosed;
      return from == kBothSent ? kClosed : from;
    case Input::kCloseReceived:
      if (from == kOpen || from == kDraining) return kPeerClosed;
      if (from == kCloseSent) return kBothSent;
      return from == kHalfClosed ? kClosed : from;
    case Input::kLinkLost: return from == kBothSent ? kClosed : from;
    case Input::kFailure: return from < kCloseSent || from == kBroken ? kBroken : kClosed;
  }
  return from;
}

}  // namespace weft::rdm
