// The asking side in the UDP port space, where a request only looks up a UD queue pair.

#include "softverbs/cm/id.hpp"

namespace weft::softverbs {

void CmId::look_up(const CmMessage& request) {
  socket_ = open_socket();
  state_ = State::kAwaitingReply;
  const bool sent = connect_to_port(socket_, ps, request.destination) && trusted_peer(socket_) &&
                    send_message(connection(), request);
  sent ? device().agent().watch(connection(), *this) : on_lookup_reply({});
}

void CmId::on_lookup_reply(const Incoming& incoming) {
  const CmMessage& reply = incoming.message;
  hang_up();
  if (incoming.what != Incoming::What::kMessage || reply.kind != CmMessage::Kind::kReply) {
    return report(RDMA_CM_EVENT_UNREACHABLE, -ECONNREFUSED);
  }
  auto found = std::make_unique<CmEvent>();
  found->id = this;
  found->event = RDMA_CM_EVENT_ESTABLISHED;
  found->data = reply.data;
  found->param.ud = {.private_data = found->data.data(),
                     .private_data_len = CmMessage::kReplyData,
                     .ah_attr = {.dlid = kLid, .port_num = 1},
                     .qp_num = reply.qp.number,
                     .qkey = RDMA_UDP_QKEY};
  events().events.push(std::move(found));
}

}  // namespace weft::softverbs
