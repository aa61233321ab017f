#pragma once

#include <map>
#include <vector>

#include "core/av.hpp"
#include "prov/verbs/rdm/connection.hpp"

namespace weft::verbs::rdm {

// Another endpoint, known by its address. It exists from the first send, directed receive or
// connection, whether or not it is in the AV, so that all three meet at one object.
struct Peer {
  // The connection that carries our sends. There are others only to ourselves, or when the peer
  // knows us by two addresses.
  Connection* route() noexcept { return connections.empty() ? nullptr : &connections.front(); }

  Connection* express = nullptr;  // the route, while it works and nothing is queued for it
  Address address;
  List<Connection, OfPeer> connections;
  List<Context> backlog;
  size_t backlog_size = 0;
  size_t handed_early = 0;  // the start of the backlog, of which the connector has copies
  bool connecting = false;
};

class Peers {
 public:
  void use_av(Av& av) noexcept { av_ = &av; }

  // Null unless find() has seen the index since the AV last lost an entry.
  Peer* remembered(fi_addr_t index) const noexcept {
    return index < indices_ && generation_ == av_->generation() ? by_index_[index] : nullptr;
  }

  // Null, with a log line, if the index is not in the AV.
  Peer* find(fi_addr_t index) {
    Peer* peer = remembered(index);
    return peer != nullptr ? peer : look_up(index);
  }

  Peer& at(const Address& address);
  std::map<Address, Peer>& all() noexcept { return by_address_; }

 private:
  Peer* look_up(fi_addr_t index);

  size_t indices_ = 0;
  uint64_t generation_ = 0;
  Av* av_ = nullptr;
  std::vector<Peer*> by_index_;
  std::map<Address, Peer> by_address_;
};

}  // namespace weft::verbs::rdm
