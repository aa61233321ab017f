#pragma once

#include "prov/shm/connection.hpp"
#include "prov/shm/ring_reader.hpp"

namespace weft::shm {

// The receiving ends of a link's ring and of its spill. See Outbox.
class Inbox {
 public:
  explicit Inbox(Connection& connection) noexcept
      : ring_(connection.ring_of(connection.peer())),
        spill_(connection.spill_of(connection.peer())),
        connection_(connection) {}

  [[gnu::always_inline]] RingReader& ring() noexcept { return ring_; }
  // The reader that has the next record, or null. Whatever the ring has came before the spill.
  RingReader* next_reader() noexcept {
    const bool has_spilled = connection_.peer().has_spilled != 0 && spill_.has_record();
    return ring_.has_record() ? &ring_ : has_spilled ? &spill_ : nullptr;
  }
  // A number that grows with each record.
  Position position() const noexcept { return ring_.position() + spill_.position(); }

  // Call when the packets that have been taken are no longer needed. A writer that has no room
  // counts on the report of a wrap.
  void report() noexcept {
    Lane& own = connection_.own();
    own.consumed.store(ring_.position(), std::memory_order_release);
    own.consumed_spill.store(spill_.position(), std::memory_order_release);
    if (std::exchange(laps_reported_, position() / Record::kLap) != position() / Record::kLap)
      std::atomic_thread_fence(std::memory_order_seq_cst);
    if (own.peer_wants_room.load(std::memory_order_relaxed) == 0) return;
    own.peer_wants_room = 0;
    connection_.ring();
  }

  // The first says whether anything is left of what had arrived when the second was called. It
  // turns false even if the peer goes on writing.
  bool has_backlog() noexcept { return next_reader() != nullptr && position() < backlog_end_; }
  void mark_backlog() noexcept { backlog_end_ = position() + 4 * Record::kLap; }
  void drop_backlog() noexcept { backlog_end_ = 0; }

 private:
  RingReader ring_;
  RingReader spill_;
  Connection& connection_;
  uint64_t laps_reported_ = 0;
  Position backlog_end_ = 0;
};

}  // namespace weft::shm
