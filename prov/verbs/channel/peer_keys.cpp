#include "prov/verbs/channel/peer_keys.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

Status PeerKeys::translate(Access& rma, bool sparing) noexcept {
  Status all = Status::kOk;
  for (Segment& segment : std::span(rma.remote.items.data(), rma.remote.count)) {
    Status status = Status::kAgain;
    static_cast<void>(attempt([&] { status = translate(segment.key, sparing); }));
    if (all == Status::kOk) all = status;
  }
  return all;
}

// Nobody says when a region is closed, so the table is emptied when it is full.
Status PeerKeys::translate(uint64_t& key, bool sparing) {
  constexpr size_t kMostEntries = 16384;
  constexpr size_t kMostUnanswered = 16;
  std::unique_lock guard(mutex_);
  if (entries_.size() >= kMostEntries && unanswered_ == 0) entries_.clear();
  if (entries_.size() >= 2 * kMostEntries) return Status::kAgain;
  const auto [place, is_new] = entries_.try_emplace(key);
  Entry& entry = place->second;
  if (entry.status == Status::kOk) key = (key >> 32 << 32) | entry.far_key;
  if (entry.status == Status::kNoMemory && entry.is_time_to_ask_again()) entry.asked = false;
  if (entry.asked || (is_new && sparing) || unanswered_ == kMostUnanswered) return entry.status;
  entry.asked = true;
  ++unanswered_;
  entry.is_answered = false;
  const Status known = entry.status;
  guard.unlock();
  if (attempt([&] { ask_(key); }) == Status::kOk) return known;
  guard.lock();
  entry.asked = false;
  --unanswered_;
  return known;
}

void PeerKeys::answer(uint64_t key, Status status, uint32_t far_key) noexcept {
  const std::lock_guard guard(mutex_);
  Entry& entry = entries_.find(key)->second;
  entry = {true, true, status, far_key, entry.refused_uses};
  --unanswered_;
}

}  // namespace weft::verbs::channel
