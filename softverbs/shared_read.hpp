#pragma once

#include <optional>

#include "softverbs/outbox.hpp"

// Both processes copy a large RDMA read, if the target happens to be polling. The initiator takes
// pieces from the front and the target from the back, so the read never waits for help to begin.
namespace weft::softverbs {

// The initiator's side.
class SharedRead {
 public:
  bool under_way() const noexcept { return under_way_; }

  // Invites the target. False if that would not pay, or cannot be done now.
  bool start(Outbox& outbox, const ibv_sge& local, const RemoteRange& remote) noexcept;
  // Nothing while the target is still at a piece.
  std::optional<Link::Copy> advance(Link& link) noexcept;
  // Returns once the target has stopped writing.
  void abandon(Link& link) noexcept;

 private:
  void copy_own_share(Link& link, uint32_t position) noexcept;

  bool under_way_ = false;
  uint32_t rest_ = 0;  // reads to go before the next invitation
  uint32_t next_rest_ = 0;
  Invitation read_{};
  uint32_t left_to_target_ = 0;
  Link::Copy result_ = Link::Copy::kDone;
};

// The target's side, for the kInvitation record at `position`. It may come too late for any piece.
void help_with_read(Link& link, const QpInfo& own, const Slot& slot, uint32_t position) noexcept;

}  // namespace weft::softverbs
