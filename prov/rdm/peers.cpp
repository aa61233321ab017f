#include "prov/rdm/peers.hpp"

#include <set>

namespace weft::rdm {

Peer& Peers::at(const PeerName& name) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
  if (by_name_.size() >= sweep_at_) sweep();
  const Source& source = matcher_->source(name.address);
  Peer& peer = by_name_[name];
  peer.name = name;
  peer.source = Use(&source);
  return peer;
}

// The next sweep is so far off that each new peer pays a constant share of it.
void Peers::sweep() {
  std::set<const Peer*> kept;  // in the AV, and tied to a channel
  for (Peer*& peer : by_index_) {
    if (peer->closed_on != nullptr) kept.insert(peer);
    if (peer->closed_on == nullptr && peer->associations.empty()) peer = &nobody_;
  }
  std::erase_if(of_other_contexts_,
                [](const auto& known) { return known.second->closed_on == nullptr; });
  for (const auto& known : of_other_contexts_) kept.insert(known.second);
  std::erase_if(by_name_, [&](const auto& known) {
    return known.second.associations.empty() && !kept.contains(&known.second);
  });
  matcher_->sweep_sources();
  sweep_at_ = 2 * by_name_.size() + 64 + (by_index_.size() + matcher_->posted_count()) / 64;
}

void Peers::clear() noexcept {
  fast_indices_ = 0;
  by_index_.clear();
  of_other_contexts_.clear();
  by_name_.clear();
}

void Peers::allow_sends(bool allowed) noexcept {
  sends_ = allowed;
  update_fast_indices();
}

void Peers::set_batching(Association* association) noexcept {
  batching_ = association;
  update_fast_indices();
}

// The generation is read first, so a removal during the lookup only makes us look again.
Peer* Peers::look_up(fi_addr_t address) {
  if (const uint64_t now = av_->generation(); std::exchange(generation_, now) != now) {
    std::fill(by_index_.begin(), by_index_.end(), &nobody_);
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
  if (address >= by_index_.size()) by_index_.resize(address + 1, &nobody_);
  update_fast_indices();
  return by_index_[address] = &peer;
}

}  // namespace weft::rdm
