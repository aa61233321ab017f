#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "prov/verbs/rdm/inbox.hpp"
#include "prov/verbs/rdm/peer_name.hpp"

namespace weft::verbs::rdm {

// Another engine, known by its name. It exists from the first send, directed receive or
// connection, whether or not it is in the AV, so that all three meet at one object. One that is
// unused may be forgotten whenever another is added, as by any poll.
struct Peer {
  // The connection that carries our sends. There are others only to ourselves, when the peer
  // knows us by two addresses, or while one is closing.
  Connection* route() noexcept {
    return connections.find(
        [](const Connection& next) { return next.parting != Parting::kArrived; });
  }
  bool unused() const noexcept { return connections.empty() && backlog.empty() && !connecting; }

  Connection* express = nullptr;  // the route, while it works and nothing is queued for it
  Use<const Origin> origin;
  PeerName name;
  List<Connection, OfPeer> connections;
  List<Context> backlog;
  size_t backlog_size = 0;
  size_t handed_early = 0;  // the start of the backlog, of which the connector has copies
  bool connecting = false;
};

class Peers {
 public:
  void start(Av& av, Inbox& inbox) noexcept {
    av_ = &av;
    inbox_ = &inbox;
  }
  Av& av() const noexcept { return *av_; }

  Peer* for_express(fi_addr_t index) const noexcept { return remembered(index, express_indices_); }
  void allow_express(bool allowed) noexcept {
    allows_express_ = allowed;
    express_indices_ = allowed ? by_index_.size() : 0;
  }

  // Null, with a log line, if the index is not in the AV.
  Peer* find(fi_addr_t index) {
    Peer* peer = remembered(index, by_index_.size());
    return peer != nullptr ? peer : look_up(index);
  }

  Peer& at(const PeerName& name);
  std::map<PeerName, Peer>& all() noexcept { return by_name_; }
  void clear() noexcept;

 private:
  // Null unless find() has seen the index since the AV last lost an entry, and it names no
  // receive context but the first.
  Peer* remembered(fi_addr_t index, size_t bound) const noexcept {
    return index < bound && generation_ == av_->generation() ? by_index_[index] : nullptr;
  }
  void sweep();
  [[gnu::cold]] Peer* look_up(fi_addr_t address);

  size_t express_indices_ = 0;
  uint64_t generation_ = 0;
  Av* av_ = nullptr;
  std::vector<Peer*> by_index_;
  Inbox* inbox_ = nullptr;
  size_t sweep_at_ = 0;
  bool allows_express_ = true;
  std::unordered_map<fi_addr_t, Peer*> of_other_contexts_;
  std::map<PeerName, Peer> by_name_;
};

}  // namespace weft::verbs::rdm
