#pragma once

#include "prov/rdm/flow.hpp"

namespace weft::rdm {

// What an association does when it has lost its link: it asks the channel for another, hands its
// last packets over, or gives up.
class Recovery {
 public:
  // What is known of the peer.
  enum class Peer : uint8_t {
    kPresent,    // or it may be
    kClosing,    // it has sent kBye
    kGone,       // its endpoint has closed or died
    kForgetful,  // it has ended the association on its side
  };

  Recovery(Flow& flow, Channel& channel) noexcept : flow_(flow), channel_(channel) {}

  Channel& channel() const noexcept { return channel_; }
  AssociationId id() const noexcept { return id_; }
  Peer peer() const noexcept { return peer_; }

  void on_link(AssociationId id) noexcept;
  void on_bye() noexcept { peer_ = Peer::kClosing; }
  void on_unreachable(Status status) noexcept;
  // For when the last link has closed. `progress` is a number that changes unless something is
  // stuck, and `handover` is empty unless wants_handover().
  void relink(uint64_t progress, std::vector<std::byte> handover);
  // `settled` says whether everything has arrived, and nothing waits.
  void on_tick(bool settled) noexcept;

  // False if one is under way, or too many have been turned down.
  bool begin_handover() noexcept;
  bool wants_handover() const noexcept { return handing_over_; }

  // What the peer has handed over, until the links before it have closed.
  std::vector<std::byte> received;

 private:
  Flow& flow_;
  Channel& channel_;
  AssociationId id_ = 0;
  uint64_t progress_ = 0;
  std::optional<uint8_t> stuck_ticks_;  // counted from a break
  Peer peer_ = Peer::kPresent;
  bool handing_over_ = false;
  uint8_t handovers_ = 0;
};

}  // namespace weft::rdm
