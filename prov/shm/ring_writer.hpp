#pragma once

#include "prov/shm/layout.hpp"

namespace weft::shm {

// The sending end of a ring. It wraps at the end of the ring's small part, until it is told to
// grow.
//
// The line after the last record is the one that the reader polls, and may hold a payload of an
// earlier lap. So before a record is published, the line after it has been inspected, and wiped if
// it would pass for a record.
class RingWriter {
 public:
  // `consumed` is where the reader says how far it has come.
  RingWriter(const RingPlace& place, const std::atomic<Position>& consumed) noexcept;

  // Whether a record of this span can be published with no further step.
  [[gnu::always_inline]] bool has_room(size_t span) const noexcept { return head_ + span <= stop_; }
  // Whether one can be now. A reader that has fallen behind may have a new record even if not.
  bool make_room(size_t span) noexcept;
  // has_room() is false until the next make_room().
  void pause() noexcept { stop_ = head_; }
  bool would_wrap(size_t span) const noexcept { return head_ + span > last_; }

  // Where the next record goes.
  [[gnu::always_inline]] std::byte* head() const noexcept { return head_; }
  [[gnu::always_inline]] void publish(std::byte* record, size_t size, size_t span) noexcept {
    const uint64_t mark = lap_ + size;
    head_ = record + span;
    Record::mark_at(record).store(mark, std::memory_order_release);
  }

  // Must follow a record of several lines. Another like it is likely, and will be written sooner if
  // this CPU owns its lines by then. The first is the reader's to poll.
  void after_long_record(size_t span) noexcept {
    has_long_records_ = true;
    if (span > 2048 + kCacheLine) return;
    for (size_t line = kCacheLine; line < span; line += kCacheLine)
      __builtin_prefetch(head_ + line, 1);
  }

  Position position() const noexcept { return lap_ - Record::kFirstLap + (head_ - start_); }

  Position consumed() const noexcept { return consumed_.load(std::memory_order_acquire); }

  void grow() noexcept;
  // Goes back to the small part. It may publish a record.
  void shrink() noexcept;
  // After that, frees the memory of the rest. False while the reader may still need it.
  bool free_large_part() noexcept;
  // Frees all of its memory, once the reader has consumed everything.
  void free_all() noexcept;

 private:
  bool is_reader_in_our_lap(Position consumed) const noexcept {
    return (consumed ^ position()) < Record::kLap;
  }
  void wrap() noexcept;
  void advise_from(const std::byte* first, int advice) const noexcept;
  void inspect(std::byte* line) const noexcept;

  std::byte* head_;
  std::byte* stop_;  // the lines from the head to this one are free, and have been inspected
  uint64_t lap_ = Record::kFirstLap;
  Position known_consumed_ = 0;
  std::byte* last_;  // the last line in use, which can only have a kWrap
  std::byte* start_;
  std::byte* marks_end_;           // all lines before it had marks in the last lap
  bool has_long_records_ = false;  // in this lap
  std::byte* small_last_;
  std::byte* large_last_;
  const std::atomic<Position>& consumed_;
};

}  // namespace weft::shm
