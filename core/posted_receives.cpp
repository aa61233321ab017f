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
  const auto search = [&](List<Context>& list) {
    for (Context& receive : list) {
      if (receive.user != user) continue;
      if (earliest == nullptr || receive.order < earliest->order) earliest = &receive;
    }
  };
  search(others_);
  for (List<Context>& list : buckets_.all()) search(list);
  if (earliest != nullptr) remove(*earliest);
  return earliest;
}

}  // namespace weft
