// Holding back senders whose unexpected messages have filled the inbox. The credit for each further
// one is kept, so they soon stop. Nothing is dropped, and the credits for answers still go round.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

void Engine::throttle(Connection& flooder) {
  if (!flooder.withhold_credit()) return fail_for_violation(flooder, "more than its credits allow");
  if (flooder.must_return_credits()) stall(flooder);
  if (flooder.ListHook<Throttled>::linked()) return;
  throttled_.push_back(flooder);
  if (std::exchange(inbox_->warned_of_flood, true)) return;
  Log().warn(
      "unexpected messages exceed FI_WEFT_UNEXPECTED_MEGABYTES=%u: senders such as %s are "
      "held back until theirs are received",
      domain_.settings().unexpected_megabytes, flooder.peer->name.text().c_str());
}

// For a message that is out of matching.
void Engine::release(Parked& message) noexcept {
  if (!inbox_->release(message)) return;
  for (Engine* member : inbox_->members) member->lift_throttles();
}

void Engine::lift_throttles() noexcept {
  for (Connection& connection : throttled_) {
    if (inbox_->is_flooding(*connection.origin)) continue;
    throttled_.remove(connection);
    connection.restore_credits();
    stall(connection);
    wake();
  }
}

}  // namespace weft::verbs::rdm
