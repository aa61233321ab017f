#include "core/posted_receives.hpp"

#include "core/log.hpp"

namespace weft {

Status PostedReceives::add_in_full(Context& receive) noexcept {
  const auto key_of = [this](const Context& posted) {
    return patterns_[posted.pattern].key(posted.source, posted.tag);
  };
  if (size_ >= buckets_.count()) {
    const Status status = attempt([&] { buckets_.grow(key_of); });
    if (status != Status::kOk) return status;
  }
  receive.pattern = pattern_for(receive);
  link(receive, receive.pattern,
       receive.pattern == kPatterns ? others_ : buckets_[key_of(receive)]);
  return Status::kOk;
}

// One that has receives like this, or else the first that is free. kPatterns if there is neither.
uint8_t PostedReceives::pattern_for(const Context& receive) noexcept {
  uint8_t free = kPatterns;
  for (uint8_t i = 0; i < kPatterns && i <= patterns_in_use_; ++i) {
    if (patterns_[i].receives == 0) {
      free = std::min(free, i);
    } else if (patterns_[i].fits(receive)) {
      return i;
    }
  }
  if (free == kPatterns) return kPatterns;
  patterns_[free] = Pattern::of(receive);
  patterns_in_use_ = std::max<size_t>(patterns_in_use_, free + 1);
  return free;
}

Context* PostedReceives::find_by_each(const void* source, uint64_t tag) noexcept {
  while (patterns_in_use_ > 1 && patterns_[patterns_in_use_ - 1].receives == 0 && others_.empty()) {
    --patterns_in_use_;
  }
  Context* earliest =
      others_.find([=](const Context& receive) { return accepts(receive, source, tag); });
  for (const Pattern& pattern : std::span(patterns_.data(), patterns_in_use_)) {
    Context* found = pattern.receives != 0 ? find_by(pattern, source, tag) : nullptr;
    if (found != nullptr && (earliest == nullptr || found->order < earliest->order)) {
      earliest = found;
    }
  }
  return earliest;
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
