#pragma once

#include <list>
#include <map>
#include <unordered_map>
#include <vector>

#include "prov/rdm/matcher.hpp"

namespace weft::rdm {

// Another endpoint, known by its name. It exists from the first send, directed receive or link,
// whether or not it is in the AV, so that all three meet at one object. One that has no association
// may be forgotten whenever another is added, as by any poll.
struct Peer {
  // The association that takes our operations, or null. There are others only to ourselves, when
  // the peer knows us by two addresses, or while one is closing.
  Association* current = nullptr;
  Use<const Source> source;
  PeerName name;
  std::list<Association> associations;
  const Channel* closed_on = nullptr;  // of the last association, if that was closed for being idle
};

// The peers of an endpoint, by name and by their index in the AV.
class Peers {
 public:
  void start(Av& av, Matcher& matcher) noexcept {
    av_ = &av;
    matcher_ = &matcher;
  }
  Av& av() const noexcept { return *av_; }

  // Null, with a log line, if the index is not in the AV.
  Peer* find(fi_addr_t index) {
    const bool known = is_remembered(index, by_index_.size()) && by_index_[index] != &nobody_;
    return known ? by_index_[index] : look_up(index);
  }
  Peer& at(const PeerName& name);
  // `visit` must not add or remove a peer or an association.
  template <class Fn>
  void for_each_association(Fn visit) {
    for (auto& known : by_name_) {
      for (Association& association : known.second.associations) visit(association);
    }
  }
  void clear() noexcept;

  // The lookups of the fast paths, which may always answer null.
  [[gnu::always_inline]] Association* find_at_once(fi_addr_t index) const noexcept {
    if (!is_remembered(index, fast_indices_)) [[unlikely]] {
      return nullptr;
    }
    return by_index_[index]->current;
  }
  [[gnu::always_inline]] const Source* source_at_once(fi_addr_t index) const noexcept {
    return is_remembered(index, by_index_.size()) ? by_index_[index]->source.get() : nullptr;
  }
  void allow_sends(bool allowed) noexcept;
  // The association whose backlog FI_MORE is holding back, or null. Meanwhile the fast path finds
  // nothing, so that the next send to any peer has that backlog posted.
  Association* batching() const noexcept { return batching_; }
  void set_batching(Association* association) noexcept;

 private:
  // What was looked up holds until the AV loses an entry.
  bool is_remembered(fi_addr_t index, size_t bound) const noexcept {
    return index < bound && generation_ == av_->generation();
  }
  void update_fast_indices() noexcept {
    fast_indices_ = sends_ && batching_ == nullptr ? by_index_.size() : 0;
  }
  void sweep();
  [[gnu::cold]] Peer* look_up(fi_addr_t address);

  size_t fast_indices_ = 0;
  uint64_t generation_ = 0;
  Av* av_ = nullptr;
  // An index has `nobody_` unless find() has seen it, and it names no receive context but the
  // first.
  std::vector<Peer*> by_index_;
  Association* batching_ = nullptr;
  bool sends_ = false;
  Matcher* matcher_ = nullptr;
  size_t sweep_at_ = 0;
  std::unordered_map<fi_addr_t, Peer*> of_other_contexts_;
  std::map<PeerName, Peer> by_name_;
  Peer nobody_;
};

}  // namespace weft::rdm
