#include "prov/verbs/rdm/peers.hpp"

namespace weft::verbs::rdm {

Peer& Peers::at(const Address& address) {
  Peer& peer = by_address_[address];
  peer.address = address;
  return peer;
}

// The generation is read first, so a removal during the lookup only makes us look again.
Peer* Peers::look_up(fi_addr_t index) {
  if (const uint64_t now = av_->generation(); std::exchange(generation_, now) != now) {
    std::fill(by_index_.begin(), by_index_.end(), nullptr);
  }
  const std::optional<Address> address = av_->find(index);
  if (!address) {
    Log().warn("address %" PRIu64 " is not in the AV", index);
    return nullptr;
  }
  if (index >= indices_) by_index_.resize(index + 1);
  indices_ = by_index_.size();
  return by_index_[index] = &at(*address);
}

}  // namespace weft::verbs::rdm
