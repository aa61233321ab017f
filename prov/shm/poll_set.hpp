#pragma once

#include "prov/shm/link.hpp"

namespace weft::shm {

// Finds the links of a channel that have work, at a cost that does not grow with their number. It
// polls the rings of a few busy links itself. The peers of the others ring the doorbell.
//
// A sender publishes its record and then reads Lane::polls, with no fence between the two. So when
// we stop polling a ring, a record may be on its way that nobody rings for. Two things find it. The
// links are visited in turn, one for each so many polls. And an endpoint that goes to sleep is
// woken a millisecond later, to visit them all.
class PollSet {
 public:
  explicit PollSet(OwnDoorbell& doorbell) noexcept : doorbell_(doorbell) {}

  void add(Link& link) noexcept;
  void remove(Link& link) noexcept;

  // Whether this poll needs more than poll_rings().
  [[gnu::always_inline]] bool has_more_to_do() noexcept {
    return --polls_to_turn_ < 0 || doorbell_.is_rung();
  }
  // The first polled link that has a record, in a list that ends with null.
  [[gnu::always_inline]] Link* const* find_record() const noexcept {
    Link* const* link = polled_.data();
    while (*link != nullptr && !(*link)->inbox().ring().has_record()) ++link;
    return link;
  }
  [[gnu::always_inline]] static void poll_rings(Link* const* from, EventList& events) noexcept {
    for (; *from != nullptr; ++from) {
      if ((*from)->notice_record()) (*from)->take_packets(events);
    }
  }
  // `rung` is what has been taken from the doorbell.
  void poll_all(uint64_t rung, EventList& events) noexcept;

  // Stops polling any ring. Returns whether all links have to be visited again after a while.
  bool prepare_to_sleep() noexcept;

 private:
  static constexpr size_t kMostPolled = 6;
  static constexpr int32_t kPollsPerTurn = 256;

  bool visit(Link& link, EventList& events) noexcept;
  void take_turn() noexcept;
  void stop_polling(size_t index) noexcept;

  int32_t polls_to_turn_ = kPollsPerTurn;
  OwnDoorbell& doorbell_;
  std::array<Link*, kMostPolled + 1> polled_{};
  std::array<Position, kMostPolled> polled_at_{};  // at the last look for idle ones
  size_t polled_count_ = 0;
  uint32_t turns_ = 0;
  uint32_t first_bit_ = 0;
  uint64_t visits_at_sleep_ = 0;  // where Link::visits starts since the last sleep
  bool has_stopped_any_ = false;
  RingBudget budget_;
  List<Link, EveryLink> links_;  // in the order of their turns
  std::array<List<Link, SameBit>, Doorbell::kBits> by_bit_;
};

}  // namespace weft::shm
