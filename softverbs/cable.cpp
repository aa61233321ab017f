#include "softverbs/cable.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <string>

#include "softverbs/boundary.hpp"

namespace weft::softverbs {
namespace {

int64_t nanoseconds_now() noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Condition condition_at(const Address& address) noexcept {
  static const char* const folder = std::getenv("SOFTVERBS_SWITCHES");
  Condition condition = Condition::kUp;
  if (folder == nullptr) return condition;
  errno_of([&] {
    const std::string stem = std::string(folder) + '/' + address.host_text();
    if (access((stem + ".cut").c_str(), F_OK) == 0) condition = Condition::kCut;
    if (access((stem + ".down").c_str(), F_OK) == 0) condition = Condition::kDown;
    if (access((stem + ".gone").c_str(), F_OK) == 0) condition = Condition::kGone;
  });
  return condition;
}

Condition condition_of(const ibv_context* context) noexcept {
  const Nic* nic = nic_of(context);
  return nic != nullptr ? condition_at(nic->subnet.address) : Condition::kUp;
}

bool Cable::is_cut() const noexcept {
  constexpr int64_t kBetweenLooks = 2'000'000;
  if (const int64_t now = nanoseconds_now(); now >= next_look_) {
    was_cut_ =
        condition_at(own_.subnet.address) != Condition::kUp || condition_at(far_) != Condition::kUp;
    next_look_ = now + kBetweenLooks;
  }
  return was_cut_;
}

void Cable::limit_speed(uint32_t gigabits) noexcept {
  if (gigabits != 0) gigabits_ = std::min(gigabits_, gigabits);
}

bool Cable::carries(size_t bytes, bool inward) noexcept {
  constexpr int64_t kBurst = 20'000;
  const int64_t now = nanoseconds_now();
  if (busy_since_ == 0) busy_since_ = now;
  std::atomic<int64_t>& free_at = own_.free_at[inward ? 1 : 0];
  int64_t start = free_at;
  const auto time = static_cast<int64_t>(bytes * 8 / gigabits_);
  while (start <= now + kBurst) {
    if (free_at.compare_exchange_weak(start, std::max(start, busy_since_) + time)) return true;
  }
  return false;
}

}  // namespace weft::softverbs
