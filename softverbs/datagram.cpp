// Sending and receiving on a UD queue pair.

#include "softverbs/datagram.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "softverbs/boundary.hpp"
#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

constexpr uint32_t kUseOwnQkey = 1U << 31;
// The receiving agent never waits for its application, so only a stopped process takes longer.
constexpr int kPatienceMilliseconds = 1000;

Datagram::Header header_for(const ibv_send_wr& wr, uint32_t source, uint32_t own_qkey) noexcept {
  const ibv_ah_attr& address = static_cast<const Ah*>(wr.wr.ud.ah)->address();
  const uint32_t qkey = wr.wr.ud.remote_qkey;
  const unsigned flags = (wr.opcode == IBV_WR_SEND_WITH_IMM ? Slot::kImmediate : 0) |
                         ((wr.send_flags & IBV_SEND_SOLICITED) != 0 ? Slot::kSolicited : 0);
  constexpr uint32_t kVersion = 6U << 28;
  constexpr uint8_t kTransportHeaderNext = 0x1B;
  return {.source = source,
          .destination = wr.wr.ud.remote_qpn,
          .qkey = (qkey & kUseOwnQkey) != 0 ? own_qkey : qkey,
          .immediate = wr.imm_data,
          .flags = static_cast<uint8_t>(flags),
          .service_level = address.sl,
          .routed = address.is_global != 0,
          .route = {.version_tclass_flow = htonl(kVersion),
                    .next_hdr = kTransportHeaderNext,
                    .hop_limit = address.grh.hop_limit,
                    .sgid = address.grh.dgid,
                    .dgid = address.grh.dgid}};
}

// Returns false if the process at the other end has gone.
bool transmit(const Fd& route, const Datagram& datagram, size_t length) noexcept {
  const size_t size = sizeof datagram.header + length;
  while (send(route.get(), &datagram, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    if (errno != EAGAIN) return false;
    pollfd room{.fd = route.get(), .events = POLLOUT};
    if (poll(&room, 1, kPatienceMilliseconds) == 0) break;
  }
  return true;
}

// A datagram that cannot be delivered is dropped. Another process may have taken over the number.
void transmit(Device& device, const Datagram& datagram, size_t length) {
  const uint32_t destination = datagram.header.destination;
  for (const bool again : {false, true}) {
    std::unique_lock guard(device.mutex());
    if (again) device.directory().forget_datagram_route(destination);
    const std::shared_ptr<Fd> route = device.directory().datagram_route(destination);
    guard.unlock();
    if (!route || transmit(*route, datagram, length)) return;
  }
}

}  // namespace

Ah::Ah(Pd& domain, const ibv_ah_attr& address)
    : ibv_ah{.context = domain.context, .pd = &domain}, pd_use_(&domain), address_(address) {
  if (address.port_num != 1) throw_errno(EINVAL, "the port");
  if (address.is_global != 0 && address.grh.sgid_index != 0) throw_errno(EINVAL, "the GID index");
}

// It may wait for the receiver, so it holds the CQ's lock only for the accounts.
int Qp::post_datagram(const ibv_send_wr& wr) noexcept {
  const std::lock_guard turn(datagram_turn_);
  uint64_t length = 0;
  std::unique_lock guard(send_side().lock());
  if (const int error = sender_.check(wr, length)) return error;
  if (wr.wr.ud.ah == nullptr) return EINVAL;
  guard.unlock();
  const ibv_wc_status status = send_datagram(wr, length);
  guard.lock();
  sender_.complete_at_once(wr, length, status);
  return 0;
}

ibv_wc_status Qp::send_datagram(const ibv_send_wr& wr, uint64_t length) noexcept {
  if (failed()) return IBV_WC_WR_FLUSH_ERR;
  if (length > kMtu) return IBV_WC_LOC_LEN_ERR;
  if (wr.wr.ud.ah->pd->handle != pd->handle) return IBV_WC_LOC_QP_OP_ERR;
  if ((wr.send_flags & IBV_SEND_INLINE) == 0 &&
      !keys_allow(device_.node(), pd->handle, sges_of(wr), 0)) {
    return IBV_WC_LOC_PROT_ERR;
  }
  if (device_.node().offline != 0) return IBV_WC_SUCCESS;
  Datagram datagram;
  datagram.header = header_for(wr, qp_num, attr_.qkey);
  read_sges(keys_for(wr, device_.node()), sges_of(wr), 0, datagram.payload.data(), length);
  return errno_of([&] { transmit(device_, datagram, length); }) == 0 ? IBV_WC_SUCCESS
                                                                     : IBV_WC_GENERAL_ERR;
}

void Qp::deliver(const Datagram::Header& header, Bytes payload) noexcept {
  if (qp_type != IBV_QPT_UD || state < IBV_QPS_RTR || failed() || header.qkey != attr_.qkey) return;
  if (device_.node().offline != 0) return;
  const std::lock_guard guard(receive_side().lock());
  receiver_.receive_datagram(header, payload);
}

// Every UD receive starts with room for a routing header, whether or not there is one.
void Receiver::receive_datagram(const Datagram::Header& header, Bytes payload) noexcept {
  if (!queue_.take(current_)) return;
  const size_t length = sizeof header.route + payload.size();
  const bool fits = length <= total_length(current_.sges());
  if (!fits || !keys_allow(node_, queue_pd_, current_.sges(), IBV_ACCESS_LOCAL_WRITE)) {
    fail_receive(fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR);
    return qp_.fail();
  }
  if (header.routed)
    write_sges(&node_, current_.sges(), 0, bytes_of(header.route).data(), sizeof header.route);
  write_sges(&node_, current_.sges(), sizeof header.route, payload.data(), payload.size());
  ibv_wc completion{.wr_id = current_.wr_id,
                    .opcode = IBV_WC_RECV,
                    .byte_len = static_cast<uint32_t>(length),
                    .qp_num = qp_.qp_num,
                    .src_qp = header.source,
                    .wc_flags = header.routed ? unsigned{IBV_WC_GRH} : 0,
                    .slid = kLid,
                    .sl = header.service_level};
  if ((header.flags & Slot::kImmediate) != 0) {
    completion.imm_data = header.immediate;
    completion.wc_flags |= IBV_WC_WITH_IMM;
  }
  cq_.push(completion, (header.flags & Slot::kSolicited) != 0);
}

}  // namespace weft::softverbs
