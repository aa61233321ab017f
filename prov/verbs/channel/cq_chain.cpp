#include "prov/verbs/channel/cq_chain.hpp"

#include <algorithm>

namespace weft::verbs::channel {

int CqChain::Cq::poll(int count, ibv_wc* completions) noexcept {
  const size_t vacated = vacated_.load(std::memory_order_acquire);
  const int polled = ibv_poll_cq(get(), count, completions);
  if (vacated != 0 && polled >= 0 && polled < count) {
    vacated_ -= vacated;
    room_ += vacated;
  }
  return polled;
}

CqChain::CqChain(const Device& device, ibv_comp_channel* channel)
    : device_(device), channel_(channel), first_(&add(0)) {}

CqChain::Cq& CqChain::reserve(size_t entries) {
  const auto found =
      std::find_if(cqs_.begin(), cqs_.end(), [&](const auto& cq) { return cq->room_ >= entries; });
  Cq& cq = found != cqs_.end() ? **found : add(entries);
  cq.room_ -= entries;
  return cq;
}

// Each is twice the last, if the device allows, so an empty poll grows slowly with the peers.
CqChain::Cq& CqChain::add(size_t least) {
  const size_t size = std::min<size_t>(std::max(next_size_, least), device_.limits.max_cqe);
  Cq* last = cqs_.empty() ? nullptr : cqs_.back().get();
  Cq& added = *cqs_.emplace_back(std::make_unique<Cq>(device_, size, channel_));
  if (last != nullptr) last->next_.store(&added, std::memory_order_release);
  next_size_ = 2 * size + 1;
  return added;
}

}  // namespace weft::verbs::channel
