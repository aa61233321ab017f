#include "prov/shm/ring_writer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

namespace weft::shm {

RingWriter::RingWriter(const RingPlace& place, const std::atomic<Position>& consumed) noexcept
    : head_(place.start),
      stop_(head_),
      last_(place.small_end - kCacheLine),
      start_(head_),
      marks_end_(head_),
      small_last_(last_),
      large_last_(place.end - kCacheLine),
      consumed_(consumed) {}

// The reader's position is fetched only if what is known of it does not suffice. A false one can
// only make us overwrite what its owner has not read.
bool RingWriter::make_room(size_t span) noexcept {
  constexpr size_t kStretch = 16 * kCacheLine;
  if (would_wrap(span)) {
    known_consumed_ = consumed();
    if (!is_reader_in_our_lap(known_consumed_)) return false;
    wrap();
  }
  const auto last_free = [this] {
    const size_t unread = static_cast<uint32_t>(known_consumed_) & -kCacheLine;
    const bool behind = !is_reader_in_our_lap(known_consumed_);
    return behind && unread <= static_cast<size_t>(last_ - start_) ? start_ + unread - kCacheLine
                                                                   : last_;
  };
  if (head_ + span > last_free()) {
    known_consumed_ = consumed();
    if (head_ + span > last_free()) return false;
  }
  if (head_ + span < marks_end_) {
    stop_ = std::min(marks_end_ - kCacheLine, last_free());
    return true;
  }
  if (span > kStretch / 4) return inspect(head_ + span), true;
  // Short records are likely to be followed by more, which then take the fast path.
  stop_ = std::min(head_ + kStretch, last_free());
  for (std::byte* line = head_ + kCacheLine; line <= stop_; line += kCacheLine) inspect(line);
  return true;
}

void RingWriter::inspect(std::byte* line) const noexcept {
  const std::atomic_ref mark = Record::mark_at(line);
  if (mark.load(std::memory_order_relaxed) - lap_ < Record::kLap) [[unlikely]] {
    mark.store(~lap_, std::memory_order_relaxed);
  }
}

// The first line always has a mark, which is of an earlier lap.
void RingWriter::wrap() noexcept {
  marks_end_ = std::exchange(has_long_records_, false) ? start_ : head_ + kCacheLine;
  publish(head_, Record::kWrap, 0);
  head_ = stop_ = start_;
  lap_ += Record::kLap;
}

void RingWriter::shrink() noexcept {
  last_ = small_last_;
  stop_ = head_;
  known_consumed_ = consumed();
  if (head_ > last_ && is_reader_in_our_lap(known_consumed_)) wrap();
}

bool RingWriter::free_large_part() noexcept {
  known_consumed_ = consumed();
  if (head_ > last_ || !is_reader_in_our_lap(known_consumed_)) return false;
  marks_end_ = start_;
  advise_from(small_last_ + kCacheLine, MADV_REMOVE);
  return true;
}

void RingWriter::free_all() noexcept {
  stop_ = head_;
  marks_end_ = start_;
  has_long_records_ = true;
  advise_from(start_, MADV_REMOVE);
}

// One call costs less than a fault for each page, and a kernel before 5.14 leaves it to those.
void RingWriter::grow() noexcept {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE
  last_ = large_last_;
  advise_from(small_last_ + kCacheLine, kPopulateWrite);
}

void RingWriter::advise_from(const std::byte* first, int advice) const noexcept {
  const auto page = static_cast<uintptr_t>(getpagesize());
  const uintptr_t from = (reinterpret_cast<uintptr_t>(first) + page - 1) & -page;
  const uintptr_t to = (reinterpret_cast<uintptr_t>(large_last_) + kCacheLine) & -page;
  if (from < to) madvise(reinterpret_cast<void*>(from), to - from, advice);
}

}  // namespace weft::shm
