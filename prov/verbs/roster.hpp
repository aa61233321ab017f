#pragma once

#include <mutex>
#include <vector>

namespace weft::verbs {

class Waitable;
namespace rdm {
class Engine;
}

// The running RDM engines of a domain, for those who drive them all.
class Roster {
 public:
  void add(rdm::Engine& engine);
  void remove(rdm::Engine& engine) noexcept;
  // A follower has every engine, now and later. Doing either twice changes nothing.
  void add_follower(Waitable& follower);
  void remove_follower(Waitable& follower) noexcept;

  template <class Fn>
  void for_each(Fn visit) {
    const std::lock_guard guard(mutex_);
    for (rdm::Engine* engine : engines_) visit(*engine);
  }

 private:
  std::mutex mutex_;
  std::vector<rdm::Engine*> engines_;
  std::vector<Waitable*> followers_;
};

}  // namespace weft::verbs
