#pragma once

#include <mutex>
#include <vector>

#include "core/waitable.hpp"

namespace weft {

// The running progress sources of a domain, for the progress thread and for the counters that any
// endpoint may change.
class ProgressSet {
 public:
  // Repeating any of these calls has no effect.
  void add(ProgressSource& source);
  void remove(ProgressSource& source) noexcept;
  // A follower is given every source, now and later.
  void add_follower(Waitable& follower);
  void remove_follower(Waitable& follower) noexcept;

  template <class Fn>
  void for_each(Fn visit) {
    const std::lock_guard guard(mutex_);
    for (ProgressSource* source : sources_) visit(*source);
  }

 private:
  std::mutex mutex_;
  std::vector<ProgressSource*> sources_;
  std::vector<Waitable*> followers_;
};

}  // namespace weft
