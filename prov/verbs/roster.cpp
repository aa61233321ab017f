#include "prov/verbs/roster.hpp"

#include "prov/verbs/waitable.hpp"

namespace weft::verbs {

void Roster::add(rdm::Engine& engine) {
  const std::lock_guard guard(mutex_);
  if (std::ranges::count(engines_, &engine) != 0) return;
  engines_.push_back(&engine);
  for (Waitable* follower : followers_) follower->add(engine);
}

void Roster::remove(rdm::Engine& engine) noexcept {
  const std::lock_guard guard(mutex_);
  if (std::erase(engines_, &engine) == 0) return;
  for (Waitable* follower : followers_) follower->remove(engine);
}

void Roster::add_follower(Waitable& follower) {
  const std::lock_guard guard(mutex_);
  if (std::ranges::count(followers_, &follower) != 0) return;
  followers_.push_back(&follower);
  for (rdm::Engine* engine : engines_) follower.add(*engine);
}

void Roster::remove_follower(Waitable& follower) noexcept {
  const std::lock_guard guard(mutex_);
  std::erase(followers_, &follower);
}

}  // namespace weft::verbs
