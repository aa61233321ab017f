#include "prov/shm/outbox.hpp"

#include "prov/shm/ring_reader.hpp"

namespace weft::shm {
namespace {

using rdm::Header;

// A string move writes whole lines without fetching them from the peer's cache first. memcpy()
// uses one only for several kilobytes.
void copy_to_peer(std::byte* to, const void* from, size_t size) noexcept {
#if defined(__x86_64__)
  if (size >= 512) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return;
  }
#endif
  std::memcpy(to, from, size);
}

}  // namespace

// The spill is never polled.
[[gnu::always_inline]] inline void Outbox::publish(RingWriter& ring, size_t size) noexcept {
  const size_t span = Record::span_of(size);
  ring.publish(ring.head(), size, span);
  if (!peer_polls() || &ring == &spill_) connection_.ring();
  if (span > kCacheLine) ring.after_long_record(span);
}

void Outbox::send_control(RingWriter& with_room, Record::Control control) noexcept {
  publish(with_room, control);
}

bool Outbox::send_turn(uint64_t turn) noexcept {
  RingWriter* const ring = make_room(Record::kFollows);
  if (ring == nullptr) return false;
  Record::mark_at(ring->head() + 8) = turn;
  publish(*ring, Record::kFollows);
  return true;
}

// The reader polls the first line, so that is written last, and all at once.
bool Outbox::send(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                  uint64_t data) noexcept {
  const size_t packet_size = sizeof(Header) + size;
  RingWriter* const ring = make_room(packet_size);
  if (ring == nullptr) return false;
  std::byte* const packet = ring->head() + Record::offset_of(packet_size);
  std::byte* const to = packet + sizeof(Header);
  if (packet_size >= Record::kAligned) {
    copy_to_peer(to, payload, size);
  } else if (size > kLongestShort) {
    copy_bytes(to + kLongestShort, static_cast<const std::byte*>(payload) + kLongestShort,
               size - kLongestShort);
    std::memcpy(to, payload, kLongestShort);
  } else {
    copy_short(to, payload, size);
  }
  Header::write(packet, first_word, tag, data);
  publish(*ring, packet_size);
  return true;
}

bool Outbox::send(const rdm::Packet& packet) noexcept {
  const Header& header = packet.header;
  if (packet.payload.size() == 1)
    return send(packet.payload[0].iov_base, packet.size, header.first_word(), header.tag,
                header.data);
  const size_t size = sizeof header + packet.size;
  RingWriter* const ring = make_room(size);
  if (ring == nullptr) return false;
  std::byte* const to = ring->head() + Record::offset_of(size);
  gather(to + sizeof header, packet.payload);
  header.write_to(to);
  publish(*ring, size);
  return true;
}

void Outbox::join(RingBudget& budget) noexcept {
  budget_ = &budget;
  budget.add_ring();
}

void Outbox::leave_budget() noexcept {
  if (size_ != Size::kSmall) budget_->give_back(1);
  if (spill_state_ != Spill::kFreed) budget_->give_back(RingBudget::kSpill);
  std::exchange(budget_, nullptr)->remove_ring();
}

bool Outbox::grow() noexcept {
  if (size_ == Size::kSmall && budget_ != nullptr && budget_->take(1)) {
    ring_.grow();
    size_ = Size::kLarge;
  }
  return size_ == Size::kLarge;
}

// It waits for a reader that is only behind. A rendezvous needs no room for its payload.
bool Outbox::takes_long_packet(size_t size) noexcept {
  return !is_spilling() && grow() &&
         (make_room_or_wait(ring_, Record::span_of(sizeof(Header) + size)) ||
          !has_reader_stopped());
}

[[gnu::noinline]] RingWriter* Outbox::find_room(size_t span) noexcept {
  if (!is_spilling()) {
    if (ring_.would_wrap(span)) grow();
    if (make_room_or_wait(ring_, span)) return &ring_;
    if (!has_reader_stopped() || budget_ == nullptr ||
        (spill_state_ == Spill::kFreed && !budget_->take(RingBudget::kSpill))) {
      return nullptr;
    }
    ring_.pause();
    spill_state_ = Spill::kInUse;
    connection_.own().has_spilled = 1;
  }
  if (!make_room_or_wait(spill_, span)) return nullptr;
  spill_promised_at_ = spill_.position();
  return &spill_;
}

// The reader reports each wrap, and looks for our wish afterwards.
bool Outbox::make_room_or_wait(RingWriter& ring, size_t span) noexcept {
  const Position before = position();
  if (ring.make_room(span)) return true;
  if (doorbell_.is_armed()) {
    peer_.peer_wants_room = 1;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (ring.make_room(span)) return true;
  }
  if (position() != before) connection_.ring();
  return false;
}

// A sleeper could not wait to find out.
bool Outbox::has_reader_stopped() noexcept {
  constexpr std::chrono::microseconds kPatience{500};
  const Position consumed = ring_.consumed();
  if (std::exchange(stalled_at_, consumed) != consumed) stopped_at_ = Deadline(kPatience);
  return doorbell_.is_armed() || stopped_at_.passed();
}

bool Outbox::is_spilling() noexcept {
  if (spill_state_ == Spill::kInUse && spill_.consumed() == spill_.position() &&
      spill_.position() != spill_promised_at_) {
    spill_state_ = Spill::kRead;
  }
  return spill_state_ == Spill::kInUse;
}

void Outbox::review_size() noexcept {
  constexpr std::chrono::milliseconds kIdleAfter{50};
  if (size_ == Size::kSmall && spill_state_ == Spill::kFreed) return;
  if (std::exchange(reviewed_, position()) != position()) idle_at_ = Deadline(kIdleAfter);
  const bool is_idle = idle_at_.passed();
  const bool is_short = budget_->is_exceeded() || budget_->is_wanted();
  if (!is_spilling() && spill_state_ == Spill::kRead && (is_idle || is_short)) {
    spill_.free_all();
    spill_state_ = Spill::kFreed;
    return budget_->give_back(RingBudget::kSpill);
  }
  if (size_ == Size::kLarge && (budget_->is_exceeded() || (is_short && is_idle))) {
    budget_->on_shrinking();
    size_ = Size::kShrinking;
  }
  if (size_ != Size::kShrinking || is_spilling()) return;
  const Position before = position();
  ring_.shrink();
  if (position() != before) connection_.ring();
  if (!ring_.free_large_part()) return;
  budget_->give_back(1);
  size_ = Size::kSmall;
}

// The peer marks its lane before it reads the ring for the last time.
bool Outbox::confirm() noexcept {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (peer_.state == Lane::kOpen) {
    confirmed_ = ring_.position();
    confirmed_spill_ = spill_.position();
  }
  return confirmed_ + confirmed_spill_ == position();
}

rdm::Packets Outbox::unconfirmed() const {
  rdm::Packets packets;
  const auto add = [&](const RingWriter& ring, const RingPlace& place, Position confirmed) {
    const Position end = ring.position();
    RingReader(place, end - std::min(end - confirmed, end - ring.consumed()))
        .copy_until(end, packets);
  };
  add(ring_, connection_.ring_of(connection_.own()), confirmed_);
  add(spill_, connection_.spill_of(connection_.own()), confirmed_spill_);
  return packets;
}

}  // namespace weft::shm
