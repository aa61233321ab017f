#pragma once

#include "prov/rdm/peers.hpp"
#include "prov/rdm/upkeep.hpp"

namespace weft::rdm {

// Opens and removes the associations of an endpoint's peers, and decides which of a peer's is
// current. An operation never overtakes an earlier one, because an association stops being current
// only when all that it has sent has arrived, or when it has ended.
class Router {
 public:
  Router(const Association::Shared& shared, Peers& peers, const Channels& channels,
         size_t most_open) noexcept
      : shared_(shared), peers_(peers), channels_(channels), upkeep_(most_open) {}

  Upkeep& upkeep() noexcept { return upkeep_; }

  // Gives a peer that has no current association one, over the first channel that leads to it.
  Status connect(Peer& peer);
  // These change nothing if they throw.
  void on_connected(Held& held, Channel& channel, const Event& event);
  void on_side_link(Channel& channel, const Event& event);
  void on_unreachable(Held& held, Channel& channel, const Event& event);
  // The association that an event about a peer is for, or null.
  Association* find(const Channel& channel, const Event& event);

  // Call after each flush of an association that has not ended.
  void on_flushed(Held& held, Association& association) noexcept {
    upkeep_.request_ticks();
    if (association.state() != Association::State::kOpen) on_closing(held, association);
  }
  // For one that has ended, and whose links have closed.
  void remove(Held& held, Association& association) noexcept;

 private:
  Association& add(Peer& peer, Channel& channel);
  void make_current(Peer& peer, Association& association) noexcept;
  void on_closing(Held& held, Association& association) noexcept;
  Status connect(Peer& peer, Channels::const_iterator first);
  // If it has to connect, it starts with `channel`, where that is given.
  void replace_current(Held& held, Peer& peer,
                       std::optional<Channels::const_iterator> channel = {}) noexcept;

  Association::Shared shared_;
  Peers& peers_;
  const Channels& channels_;
  Upkeep upkeep_;
  uint32_t last_turn_ = 0;
};

}  // namespace weft::rdm
