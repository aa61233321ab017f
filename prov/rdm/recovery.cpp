#include "prov/rdm/recovery.hpp"

#include "core/log.hpp"

namespace weft::rdm {

void Recovery::on_link(AssociationId id) noexcept {
  id_ = id;
  handing_over_ = false;
}

void Recovery::on_unreachable(Status status) noexcept {
  if (status == Status::kConnectionRefused) peer_ = Peer::kGone;
  if (flow_.links_had() == 0) return flow_.fail(status);
  if (status == Status::kIo) return flow_.fail_and_drop_packets(status);
  if (status == Status::kConnectionAborted) peer_ = Peer::kForgetful;
  const bool silent = peer_ == Peer::kPresent && flow_.cause_of_break() == Status::kTimedOut;
  flow_.fail(silent ? Status::kTimedOut : Status::kConnectionReset);
}

// Links that come up and break again, with nothing delivered, are an outage too.
void Recovery::relink(uint64_t progress, std::vector<std::byte> handover) {
  if (peer_ == Peer::kClosing || !received.empty())
    return on_unreachable(Status::kConnectionRefused);
  if (std::exchange(progress_, progress) != progress || !stuck_ticks_) stuck_ticks_ = 0;
  if (*stuck_ticks_ > kTicksInTimeout) return flow_.fail(flow_.cause_of_break());
  channel_.reconnect(flow_.peer(), id_, std::move(handover));
}

void Recovery::on_tick(bool settled) noexcept {
  if (settled) stuck_ticks_.reset();
  if (stuck_ticks_ && *stuck_ticks_ <= kTicksInTimeout) ++*stuck_ticks_;
}

bool Recovery::begin_handover() noexcept {
  constexpr uint8_t kMostHandovers = 3;
  if (handing_over_ || handovers_ == kMostHandovers) return false;
  ++handovers_;
  return handing_over_ = true;
}

}  // namespace weft::rdm
