#pragma once

#include <atomic>
#include <cstdint>

#include "softverbs/nics.hpp"

namespace weft::softverbs {

// What the files in the folder SOFTVERBS_SWITCHES say of the NIC at an address, in any process.
enum class Condition : uint8_t { kUp, kCut, kDown, kGone };
Condition condition_at(const Address& address) noexcept;
// soft0 is always up, as far as switches go.
Condition condition_of(const ibv_context* context) noexcept;

// The path of one connection, from a NIC of this process to an address.
class Cable {
 public:
  Cable(const Nic& own, const Address& far) noexcept
      : own_(own), far_(far), gigabits_(own.gigabits) {}

  // Any thread may ask. The answer may be two milliseconds old.
  bool is_cut() const noexcept;
  // For before the first call of carries(). Zero is no limit.
  void limit_speed(uint32_t gigabits) noexcept;

  // These two are under the sender's lock. The first says whether the bytes may move now, and if so
  // books their time. A sender that is late catches up, until it calls the second.
  bool carries(size_t bytes, bool inward) noexcept;
  void rest() noexcept { busy_since_ = 0; }

 private:
  const Nic& own_;
  Address far_;
  uint32_t gigabits_;
  int64_t busy_since_ = 0;
  mutable std::atomic<int64_t> next_look_{0};
  mutable std::atomic<bool> was_cut_{false};
};

}  // namespace weft::softverbs
