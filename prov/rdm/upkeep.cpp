#include "prov/rdm/upkeep.hpp"

namespace weft::rdm {
namespace {

bool has_work(Association& association) noexcept {
  const Flow& flow = association.flow();
  return association.waits_for_peer() || !flow.has_credits() || flow.withholds_credits() ||
         (association.inbound != nullptr && association.inbound->awaiting_verdict != 0);
}

}  // namespace

void Upkeep::add(Association& association) noexcept {
  if (!association.flow().limits().may_close_when_idle) return;
  close_idle_beyond(most_open_ - 1);
  closable_.push_back(association);
  if (++closable_count_ > most_open_) wants_ticks_.store(true, std::memory_order_relaxed);
}

void Upkeep::stop_counting(Association& association) noexcept {
  if (!association.ListHook<Closable>::linked()) return;
  closable_.remove(association);
  --closable_count_;
}

void Upkeep::remove(Association& association) noexcept {
  stop_counting(association);
  if (association.ListHook<KeptAlive>::linked()) kept_alive_.remove(association);
}

void Upkeep::on_tick() noexcept {
  for (Association& association : kept_alive_) {
    Flow& flow = association.flow();
    if (!association.waits_for_peer()) {
      kept_alive_.remove(association);
    } else if (!flow.failed()) {
      flow.check(flow.link().keep_alive());
    }
  }
  close_idle_beyond(most_open_);
  wants_ticks_.store(!kept_alive_.empty() || closable_count_ > most_open_,
                     std::memory_order_relaxed);
}

// One that has been used since the last look gets a second chance.
void Upkeep::close_idle_beyond(size_t limit) noexcept {
  constexpr size_t kMostSpared = 64;  // bounds the search when nearly all are in use
  for (size_t spared = 0; closable_count_ > limit && spared < kMostSpared;) {
    Association& oldest = closable_.front();
    if (oldest.flow().failed() || oldest.take_activity() || has_work(oldest)) {
      closable_.push_back(*closable_.pop_front());
      ++spared;
    } else {
      stop_counting(oldest);
      oldest.close_when_idle();
    }
  }
}

}  // namespace weft::rdm
