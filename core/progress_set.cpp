#include "core/progress_set.hpp"

#include <algorithm>

namespace weft {

void ProgressSet::add(ProgressSource& source) {
  const std::lock_guard guard(mutex_);
  if (std::ranges::count(sources_, &source) != 0) return;
  sources_.push_back(&source);
  for (Waitable* follower : followers_) follower->add(source);
}

void ProgressSet::remove(ProgressSource& source) noexcept {
  const std::lock_guard guard(mutex_);
  if (std::erase(sources_, &source) == 0) return;
  for (Waitable* follower : followers_) follower->remove(source);
}

void ProgressSet::add_follower(Waitable& follower) {
  const std::lock_guard guard(mutex_);
  if (std::ranges::count(followers_, &follower) != 0) return;
  followers_.push_back(&follower);
  for (ProgressSource* source : sources_) follower.add(*source);
}

void ProgressSet::remove_follower(Waitable& follower) noexcept {
  const std::lock_guard guard(mutex_);
  std::erase(followers_, &follower);
}

}  // namespace weft
