#pragma once

#include "prov/shm/layout.hpp"

namespace weft::shm {

// The receiving end of a ring. A packet stays where it is until the writer is told of a position
// beyond it, which is worth doing at each wrap, and after some kilobytes.
class RingReader {
 public:
  explicit RingReader(const RingPlace& place, Position from = 0) noexcept
      : lap_(Record::kFirstLap + (from & -Record::kLap)),
        largest_payload_(place.largest_payload),
        start_(place.start),
        last_(place.end - kCacheLine) {
    at_ = start_ + std::min<size_t>(static_cast<uint32_t>(from) & -kCacheLine, last_ - start_);
    on_reported();
  }

  // The size in the next record's mark, which is Record::kLap or more while there is none.
  [[gnu::always_inline]] uint64_t peek() const noexcept {
    return Record::mark_at(at_).load(std::memory_order_acquire) - lap_;
  }
  static bool is_record(uint64_t size) noexcept { return size < Record::kLap; }
  [[gnu::always_inline]] bool has_record() const noexcept { return is_record(peek()); }
  bool is_packet(uint64_t size) const noexcept {
    return size - sizeof(rdm::Header) <= largest_payload_;
  }

  // Gives `take` the next packets while it returns true, as far as no report is due. Returns what
  // peek() gave for a record that it could not take, or else Record::kLap.
  template <class Fn>
  [[gnu::always_inline]] uint64_t take_routine(Fn take) noexcept {
    std::byte* at = at_;
    uint64_t size = 0;
    for (;;) {
      size = Record::mark_at(at).load(std::memory_order_acquire) - lap_;
      std::byte* packet = at + 8;
      std::byte* next = at + kCacheLine;
      if (size - sizeof(rdm::Header) > kLongestShort) [[unlikely]] {
        if (!is_packet(size)) break;
        packet = at + Record::offset_of(size);
        next = at + Record::span_of(size);
        prefetch(at, next - at);
      }
      if (next > report_at_) break;
      at = next;
      if (take(Bytes(packet, size))) continue;
      size = Record::kLap;
      break;
    }
    at_ = at;
    return size;
  }

  // Of a Record::kFollows that fits.
  uint64_t peek_turn() const noexcept { return Record::mark_at(at_ + 8).load(); }
  bool fits(uint64_t size) const noexcept { return at_ + Record::span_of(size) <= last_; }
  // For a record that fits.
  [[gnu::always_inline]] Bytes take(uint64_t size) noexcept {
    return {std::exchange(at_, at_ + Record::span_of(size)) + Record::offset_of(size), size};
  }
  void wrap() noexcept {
    at_ = start_;
    lap_ += Record::kLap;
  }

  Position position() const noexcept { return lap_ - Record::kFirstLap + (at_ - start_); }
  // A ring that reaches far is a large one.
  void on_reported() noexcept {
    const size_t step = at_ - start_ < 8 << 10 ? 4 << 10 : 32 << 10;
    report_at_ = at_ + std::min<size_t>(step, last_ - at_);
  }

  // Copies the packets from here to `end`, which is in this lap or the next.
  void copy_until(Position end, rdm::Packets& packets) {
    for (bool wrapped = false; position() != end;) {
      const uint64_t size = peek();
      if (size == Record::kWrap && !std::exchange(wrapped, true)) {
        wrap();
        continue;
      }
      if ((!is_packet(size) && size != Record::kHelp && size != Record::kFollows) || !fits(size))
        return;
      const Bytes packet = take(size);
      if (is_packet(size)) packets.emplace_back(packet.begin(), packet.end());
    }
  }

 private:
  // The lines of a poll's first record are fetched all at once. After that the writer is ahead of
  // us, and has probably written more short ones.
  [[gnu::always_inline]] void prefetch(const std::byte* record, size_t span) const noexcept {
    if (record == at_) {
      for (size_t line = kCacheLine; line < std::min<size_t>(span, 1024); line += kCacheLine)
        __builtin_prefetch(record + line);
    } else if (span <= 5 * kCacheLine) {
      for (size_t line = 0; line < span; line += kCacheLine)
        __builtin_prefetch(record + 2 * span + line);
    }
  }

  std::byte* at_;
  uint64_t lap_;
  size_t largest_payload_;
  std::byte* report_at_;
  std::byte* start_;
  std::byte* last_;
};

}  // namespace weft::shm
