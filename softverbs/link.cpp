#include "softverbs/link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "util/backoff.hpp"
#include "util/process_memory.hpp"

namespace weft::softverbs {

// A peer in another PID namespace has no number here.
Link::Link(Device& device, Fd socket, pid_t peer_pid, const Fd& segment, bool connecting)
    : device_(device),
      socket_(std::move(socket)),
      segment_(segment),
      own_(segment_->lanes[connecting ? 0 : 1]),
      peer_(segment_->lanes[connecting ? 1 : 0]),
      peer_pid_(peer_pid),
      can_copy_(peer_pid > 0) {
  device.add_link(*this);
}

// Once the link is off the device's list, revoking a key no longer waits for it.
Link::~Link() {
  own_.down = 1;
  wait_for_copy(0);
  List<Link>::remove(*this);
}

void Link::set_peer(const Fd& node_file, const QpInfo& info) {
  if (info.doorbell >= kMaxCqs) throw_errno(EPROTO, "a peer's doorbell");
  peer_node_ = device_.map_peer(node_file);
  peer_qp_ = info;
  if (cable_) cable_->limit_speed(info.gigabits);
  if (severed()) own_.down = peer_.down = 1;
}

[[gnu::noinline]] void Link::ring_peer() noexcept {
  Doorbell& doorbell = (*peer_node_)->doorbells[peer_qp_.doorbell];
  doorbell.ring(peer_qp_.member);
  if (doorbell.armed != 0) kick();
}

[[gnu::noinline]] void Link::kick() noexcept {
  if (peer_.kicked.exchange(1) == 0) send(socket(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

Link::Copy Link::copy(bool write, Iovs local, const RemoteRange& remote) noexcept {
  const uint32_t access = write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
  Copy result = Copy::kRefused;
  if ((peer_.access & access) == 0) return result;
  use_key(**peer_node_, peer_qp_, remote, access, own_.copying, [&](std::byte* far) {
    result = peer_.down != 0 ? Copy::kPeerDown : transfer(write, local, {far, total_size(local)});
  });
  return result;
}

Link::Copy Link::transfer(bool write, Iovs local, const iovec& remote) noexcept {
  switch (copy_with_process(peer_pid_, write, local, {&remote, 1}, remote.iov_len)) {
    case CopyResult::kDone: return Copy::kDone;
    case CopyResult::kFault: return Copy::kFault;
    case CopyResult::kNoProcess: return Copy::kPeerDown;
    case CopyResult::kForbidden: break;
  }
  can_copy_ = false;
  return Copy::kForbidden;
}

// A peer ends its half of the socket only after its last copy.
void Link::wait_for_copy(uint32_t key) noexcept {
  const auto uses = [key](uint32_t used) { return used != 0 && (key == 0 || used == key); };
  poll_until(Deadline(), [&] {
    if (uses(own_.serving)) return false;
    if (!uses(peer_.copying)) return true;
    pollfd hangup{.fd = socket(), .events = POLLRDHUP};
    return poll(&hangup, 1, 0) > 0;
  });
}

}  // namespace weft::softverbs
