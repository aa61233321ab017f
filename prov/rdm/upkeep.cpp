#include "prov/rdm/upkeep.hpp"

namespace weft::rdm {
namespace {

bool has_work(Association& association) noexcept {
  const Inbound* inbound = association.inbound;
  return association.waits_for_peer() || !association.flow().has_credits() ||
         (inbound != nullptr && (inbound->awaiting_verdict != 0 || inbound->linked()));
}

}  // namespace

void Upkeep::add(Association& association) noexcept {
  ticked_.push_back(association);
  request_ticks();
  const size_t weight = association.flow().limits().weight;
  close_idle_beyond(most_open_ - std::min(weight, most_open_));
  closable_.push_back(association);
  closable_count_ += weight;
}

void Upkeep::stop_counting(Association& association) noexcept {
  if (!association.ListHook<Closable>::linked()) return;
  closable_.remove(association);
  closable_count_ -= association.flow().limits().weight;
}

void Upkeep::remove(Association& association) noexcept {
  stop_counting(association);
  if (association.ListHook<Ticked>::linked()) ticked_.remove(association);
}

void Upkeep::on_tick() noexcept {
  bool more = false;
  for (Association& association : ticked_) more = association.on_tick() || more;
  close_idle_beyond(most_open_);
  wants_ticks_.store(more || closable_count_ > most_open_, std::memory_order_relaxed);
}

// One that has been used since the last look gets a second chance.
void Upkeep::close_idle_beyond(size_t limit) noexcept {
  constexpr size_t kMostSpared = 64;  // bounds the search when nearly all are in use
  for (size_t spared = 0; closable_count_ > limit && spared < kMostSpared;) {
    Association& oldest = closable_.front();
    if (!oldest.flow().is_up() || oldest.take_activity() || has_work(oldest)) {
      closable_.push_back(*closable_.pop_front());
      ++spared;
    } else {
      stop_counting(oldest);
      oldest.close_when_idle();
    }
  }
}

}  // namespace weft::rdm
