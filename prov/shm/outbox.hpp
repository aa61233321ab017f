#pragma once

#include "prov/shm/connection.hpp"
#include "prov/shm/own_doorbell.hpp"
#include "prov/shm/ring_budget.hpp"
#include "prov/shm/ring_writer.hpp"
#include "util/deadline.hpp"

namespace weft::shm {

// The packets that a link sends: it writes them into its ring, and rings for a peer that does not
// poll that ring. A packet in the ring has arrived, unless the peer had closed the link.
//
// A ring is kept short, for the caches' sake. If it is full and the peer has stopped reading,
// packets go into a second and longer one, the spill, until the peer has read all of that. So sends
// to a peer that is computing complete for as long as there are credits.
class Outbox {
 public:
  Outbox(Connection& connection, const OwnDoorbell& doorbell) noexcept
      : ring_(connection.ring_of(connection.own()), connection.peer().consumed),
        peer_(connection.peer()),
        connection_(connection),
        doorbell_(doorbell),
        spill_(connection.spill_of(connection.own()), connection.peer().consumed_spill) {}

  // Between these two the ring counts in the budget, and may grow.
  void join(RingBudget& budget) noexcept;
  void leave_budget() noexcept;
  // For now and then. It shrinks the ring if the budget asks for that.
  void review_size() noexcept;

  // Whether a payload beyond the eager size should go in a packet.
  bool takes_long_packet(size_t size) noexcept;

  // The fast path, for a payload of up to kLongestShort bytes, which takes one line. The second
  // returns whether the peer will see it without being rung for.
  [[gnu::always_inline]] bool has_line() const noexcept { return ring_.has_room(kCacheLine); }
  [[gnu::always_inline]] bool send_line(const void* payload, size_t size, uint64_t first_word,
                                        uint64_t tag, uint64_t data) noexcept {
    std::byte* const record = ring_.head();
    __builtin_prefetch(reinterpret_cast<uint64_t*>(record) + claim_ahead_, 1);
    rdm::Header::write(record + 8, first_word, tag, data);
    copy_short(record + 8 + sizeof(rdm::Header), payload, size);
    ring_.publish(record, sizeof(rdm::Header) + size, kCacheLine);
    return peer_polls();
  }

  // The ring that has room for a record of this size, or null. We will then be woken for it.
  [[gnu::always_inline]] RingWriter* make_room(size_t size) noexcept {
    return ring_.has_room(Record::span_of(size)) ? &ring_ : find_room(Record::span_of(size));
  }
  // These return false if there is none.
  bool send(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
            uint64_t data) noexcept;
  bool send(const rdm::Packet& packet) noexcept;
  void send_control(RingWriter& with_room, Record::Control control) noexcept;
  bool send_turn(uint64_t turn) noexcept;

  // For when a packet of this size has arrived. The lines of the ring are in the peer's cache, and
  // asking for them early hides the time that they take to come. If we have been sending bursts,
  // each send asks for a later one's. Otherwise an answer is likely, and its line can be on its way
  // while the application works, unless that takes so long that the peer has it back by then.
  [[gnu::always_inline]] void on_arrival(uint64_t size) noexcept {
    const std::byte* const head = ring_.head();
    const size_t sent = head - std::exchange(head_at_arrival_, head);
    if (sent != 0) claim_ahead_ = sent > 4 * kCacheLine ? 2 * kCacheLine / 8 : 0;
    if (sent != 0 && size <= sizeof(rdm::Header) + 128) __builtin_prefetch(head, 1);
  }

  // No fence is needed after a record: see PollSet.
  [[gnu::always_inline]] bool peer_polls() const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return peer_.polls.load(std::memory_order_relaxed) != 0;
  }

  // A number that grows with each record.
  Position position() const noexcept { return ring_.position() + spill_.position(); }
  // Returns whether the peer is sure to read all that has been sent.
  bool confirm() noexcept;
  rdm::Packets unconfirmed() const;

 private:
  enum class Size : uint8_t { kSmall, kLarge, kShrinking };

  enum class Spill : uint8_t { kFreed, kInUse, kRead };

  void publish(RingWriter& ring, size_t size) noexcept;
  bool grow() noexcept;
  RingWriter* find_room(size_t span) noexcept;
  bool make_room_or_wait(RingWriter& ring, size_t span) noexcept;
  bool has_reader_stopped() noexcept;
  bool is_spilling() noexcept;

  RingWriter ring_;
  Lane& peer_;
  size_t claim_ahead_ = 0;  // in words
  const std::byte* head_at_arrival_ = nullptr;
  Connection& connection_;
  const OwnDoorbell& doorbell_;
  RingWriter spill_;
  Spill spill_state_ = Spill::kFreed;
  Position spill_promised_at_ = 0;    // where it was last found to have room
  Position stalled_at_ = UINT64_MAX;  // the reader's, when the ring was last found full
  Deadline stopped_at_;               // if it is still there by then
  Position confirmed_ = 0;
  Position confirmed_spill_ = 0;
  RingBudget* budget_ = nullptr;
  Size size_ = Size::kSmall;
  Position reviewed_ = 0;
  Deadline idle_at_;  // if it has not moved from `reviewed_` by then
};

}  // namespace weft::shm
