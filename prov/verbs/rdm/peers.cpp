#include "prov/verbs/rdm/peers.hpp"

namespace weft::verbs::rdm {

Peer& Peers::at(const PeerName& name) {
  const Origin& origin = inbox_->origin(name.address);
  Peer& peer = by_name_[name];
  peer.name = name;
  peer.origin = &origin;
  return peer;
}

// The generation is read first, so a removal during the lookup only makes us look again.
Peer* Peers::look_up(fi_addr_t address) {
  if (const uint64_t now = av_->generation(); std::exchange(generation_, now) != now) {
    std::fill(by_index_.begin(), by_index_.end(), nullptr);
    of_other_contexts_.clear();
  }
  if (const auto known = of_other_contexts_.find(address); known != of_other_contexts_.end())
    return known->second;
  const std::optional<Address> found = av_->find(address);
  if (!found) {
    Log().warn("address %" PRIu64 " is not in the AV", address);
    return nullptr;
  }
  Peer& peer = at({*found, static_cast<uint16_t>(av_->context_of(address))});
  if (peer.name.context != 0) return of_other_contexts_[address] = &peer;
  if (address >= indices_) by_index_.resize(address + 1);
  indices_ = by_index_.size();
  return by_index_[address] = &peer;
}

}  // namespace weft::verbs::rdm
