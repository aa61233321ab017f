#include "core/posted_receives.hpp"

namespace weft {

uint8_t PostedReceives::start_pattern(const Pattern& wanted) noexcept {
  uint8_t free = 0;
  while (free < patterns_in_use_ && patterns_[free].receives != 0) ++free;
  if (free == kPatterns) {
    ++patterns_[kPatterns].receives;
    return kPatterns;
  }
  if (free == patterns_in_use_) ++patterns_in_use_;
  patterns_[free] = wanted;
  return free;
}

Context* PostedReceives::take_by_user(const void* user) noexcept {
  Context* earliest = nullptr;
  for_each([&](Context& receive) {
    if (receive.user != user) return;
    if (earliest == nullptr || receive.order < earliest->order) earliest = &receive;
  });
  if (earliest != nullptr) remove(*earliest);
  return earliest;
}

}  // namespace weft
