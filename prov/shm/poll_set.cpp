#include "prov/shm/poll_set.hpp"

#include <bit>

namespace weft::shm {
namespace {

// A ring is polled once it has been rung for this often, with no sleep in between.
constexpr uint64_t kVisitsToBePolled = 8;
constexpr uint32_t kTurnsToBeIdle = 256;

}  // namespace

void PollSet::add(Link& link) noexcept {
  if (link.ListHook<EveryLink>::linked()) return;
  links_.push_back(link);
  by_bit_[link.bit()].push_back(link);
  link.outbox().join(budget_);
  doorbell_.ring(uint64_t{1} << link.bit());
}

void PollSet::remove(Link& link) noexcept {
  if (link.is_polled) stop_polling(std::ranges::find(polled_, &link) - polled_.begin());
  links_.remove(link);
  by_bit_[link.bit()].remove(link);
  link.outbox().leave_budget();
}

void PollSet::stop_polling(size_t index) noexcept {
  Link& link = *polled_[index];
  link.is_polled = false;
  link.visits = 0;
  link.connection().own().polls = 0;
  doorbell_.ring(uint64_t{1} << link.bit());
  polled_[index] = polled_[--polled_count_];
  polled_at_[index] = polled_at_[polled_count_];
  polled_[polled_count_] = nullptr;
  has_stopped_any_ = true;
}

// What finds no room in the list goes first the next time.
void PollSet::poll_all(uint64_t rung, EventList& events) noexcept {
  if (polls_to_turn_ < 0) take_turn();
  for (uint64_t left = std::rotr(rung, static_cast<int>(first_bit_)); left != 0; left &= left - 1) {
    const uint32_t bit = (std::countr_zero(left) + first_bit_) % 64;
    for (Link& link : by_bit_[bit]) {
      if (visit(link, events)) continue;
      doorbell_.ring(std::rotl(left, static_cast<int>(first_bit_)));
      first_bit_ = bit + 1;
      by_bit_[bit].push_back(*by_bit_[bit].pop_front());
      return poll_rings(polled_.data(), events);
    }
  }
  poll_rings(polled_.data(), events);
}

// A sleeper counts on the doorbell, even if another thread polls.
bool PollSet::visit(Link& link, EventList& events) noexcept {
  if (events.room() < (kMostPolled + 1) * Link::kMostEvents) return false;
  const auto progress = [&] { return link.inbox().position() + link.connection().served(); };
  const uint64_t before = progress();
  link.visit(events);
  if (link.is_polled || progress() == before) return true;
  link.visits = std::max(link.visits, visits_at_sleep_) + 1;
  if (link.visits - visits_at_sleep_ < kVisitsToBePolled) return true;
  link.visits = visits_at_sleep_ + kVisitsToBePolled - 1;
  if (polled_count_ == kMostPolled || doorbell_.is_armed()) return true;
  link.is_polled = true;
  link.connection().own().polls.store(1, std::memory_order_relaxed);
  polled_at_[polled_count_] = before;
  polled_[polled_count_++] = &link;
  return true;
}

void PollSet::take_turn() noexcept {
  polls_to_turn_ = kPollsPerTurn;
  Link* link = links_.pop_front();
  if (link == nullptr) return;
  links_.push_back(*link);
  if (!link->is_polled && link->inbox().ring().has_record())
    doorbell_.ring(uint64_t{1} << link->bit());
  link->outbox().review_size();
  if (++turns_ % kTurnsToBeIdle != 0) return;
  for (size_t i = polled_count_; i-- != 0;) {
    const uint64_t now = polled_[i]->inbox().position() + polled_[i]->connection().served();
    if (std::exchange(polled_at_[i], now) == now) stop_polling(i);
  }
}

bool PollSet::prepare_to_sleep() noexcept {
  while (polled_count_ != 0) stop_polling(0);
  visits_at_sleep_ += kVisitsToBePolled;
  return std::exchange(has_stopped_any_, false);
}

}  // namespace weft::shm
