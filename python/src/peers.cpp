#include "peers.hpp"

#include "errors.hpp"
#include "gil.hpp"

namespace weft::python {

// A CQ entry may have the number as soon as the AV does, so look_up() is kept waiting meanwhile.
const Peer& Peers::add(fid_av& av, const std::string& address) {
  if (const Peer* known = find(address)) return *known;
  const auto peer = std::make_shared<Peer>();
  peer->address = address;
  peer->index = peer->number = added_;  // fi_av_insert takes the one, and gives the other
  const std::lock_guard lock(mutex_);
  const int inserted = fi_av_insert(&av, address.data(), 1, &peer->index, FI_AV_USER_ID, nullptr);
  check(inserted, "fi_av_insert");
  if (inserted == 0) throw py::value_error("add_peer: these bytes are not an endpoint's address");
  by_number_[added_++] = peer;
  return *(by_address_[address] = peer.get());
}

PeerPtr Peers::find(uint64_t number) const noexcept {
  const auto known = by_number_.find(number);
  return known != by_number_.end() && !known->second->removed ? known->second : nullptr;
}

const Peer* Peers::find(const std::string& address) const noexcept {
  const auto known = by_address_.find(address);
  return known != by_address_.end() ? known->second : nullptr;
}

void Peers::begin_removal(Peer& peer) noexcept {
  peer.removed = true;
  by_address_.erase(peer.address);
}

void Peers::end_removal(const Peer& peer) noexcept {
  const std::lock_guard lock(mutex_);
  by_number_.erase(peer.number);
}

PeerPtr Peers::look_up(uint64_t number) const noexcept {
  const std::lock_guard lock(mutex_);
  const auto known = by_number_.find(number);
  return known != by_number_.end() ? known->second : nullptr;
}

}  // namespace weft::python
