#pragma once

#include <cstdint>

namespace weft::rdm {

// Lets each of the peer's numbered packets in once, and in order, whichever link brings it.
//
// It listens to one link at a time, known by its serial number. A later link begins with a kResume,
// and may then bring packets that have been taken already.
class Inlet {
 public:
  uint64_t link() const noexcept { return link_; }
  uint64_t taken() const noexcept { return taken_; }
  bool expects_duplicates() const noexcept { return duplicates_ != 0; }

  // False if packets before `first` are missing.
  bool resume(uint64_t link, uint64_t first) noexcept {
    if (first > taken_) return false;
    link_ = link;
    duplicates_ = taken_ - first;
    return true;
  }
  // For the next packet of its link. Returns whether that is new.
  bool admit() noexcept {
    if (duplicates_ == 0) return count(1), true;
    --duplicates_;
    return false;
  }
  // The same, where no duplicate is expected.
  void count(uint32_t packets) noexcept { taken_ += packets; }

 private:
  uint64_t taken_ = 0;
  uint64_t duplicates_ = 0;
  uint64_t link_ = 1;
};

}  // namespace weft::rdm
