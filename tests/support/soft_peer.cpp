#include "tests/support/soft_peer.hpp"

#include <poll.h>

namespace weft::test {

using namespace softverbs;

SoftPeer::SoftPeer(bool shared_receives)
    : pd(alloc_pd(*get_devices(nullptr))),
      mr(reg_mr(pd, memory.data(), memory.size(), kAllAccess)),
      events(create_comp_channel(pd->context)),
      cq(create_cq(pd->context, 4 * kDepth, this, events, 0)),
      channel_(create_event_channel()) {
  REQUIRE(fcntl(channel_->fd, F_SETFL, O_NONBLOCK) == 0);
  REQUIRE(fcntl(events->fd, F_SETFL, O_NONBLOCK) == 0);
  ibv_srq_init_attr attr{.attr = {.max_wr = kDepth, .max_sge = 1}};
  if (shared_receives) srq = create_srq(pd, &attr);
}

SoftPeer::~SoftPeer() {
  if (id != nullptr && id->qp != nullptr) destroy_id_qp(id);
  if (id != nullptr) destroy_id(id);
  if (listener_ != nullptr) destroy_id(listener_);
  destroy_event_channel(channel_);
  if (srq != nullptr) CHECK(destroy_srq(srq) == 0);
  CHECK(destroy_cq(cq) == 0);
  CHECK(destroy_comp_channel(events) == 0);
  CHECK(dereg_mr(mr) == 0);
  CHECK(dealloc_pd(pd) == 0);
}

Address SoftPeer::listen() {
  REQUIRE(create_id(channel_, &listener_, nullptr, RDMA_PS_TCP) == 0);
  REQUIRE(bind_addr(listener_, loopback(0).data()) == 0);
  REQUIRE(softverbs::listen(listener_, 1) == 0);
  return *Address::parse(rdma_get_local_addr(listener_));
}

void SoftPeer::create_qp() {
  ibv_qp_init_attr attr{.send_cq = cq,
                        .recv_cq = cq,
                        .srq = srq,
                        .cap = {kDepth, kDepth, 1, 1, std::min(128U, profile().max_inline)},
                        .qp_type = IBV_QPT_RC};
  REQUIRE(create_id_qp(id, pd, &attr) == 0);
}

void SoftPeer::start_connecting(const Address& to, Bytes data) {
  REQUIRE(create_id(channel_, &id, nullptr, RDMA_PS_TCP) == 0);
  REQUIRE(resolve_addr(id, nullptr, to.data(), 0) == 0);
  expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  REQUIRE(resolve_route(id, 0) == 0);
  expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  create_qp();
  rdma_conn_param param{.private_data = data.data(),
                        .private_data_len = static_cast<uint8_t>(data.size())};
  REQUIRE(softverbs::connect(id, &param) == 0);
}

void SoftPeer::stop_listening() {
  if (listener_ != nullptr) destroy_id(std::exchange(listener_, nullptr));
}

void SoftPeer::accept(Bytes data) {
  expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  create_qp();
  rdma_conn_param param{.private_data = data.data(),
                        .private_data_len = static_cast<uint8_t>(data.size())};
  REQUIRE(softverbs::accept(id, data.empty() ? nullptr : &param) == 0);
}

SoftPeer::Event SoftPeer::next_event() {
  rdma_cm_event* event = nullptr;
  REQUIRE(eventually([&] { return get_cm_event(channel_, &event) == 0; }));
  const rdma_cm_event_type got = event->event;
  const auto* data = static_cast<const std::byte*>(event->param.conn.private_data);
  std::vector<std::byte> copy(data, data + event->param.conn.private_data_len);
  id = event->id;
  ack_cm_event(event);
  return {got, copy};
}

std::vector<std::byte> SoftPeer::expect(rdma_cm_event_type type) {
  const Event event = next_event();
  REQUIRE(event.type == type);
  return event.data;
}

void SoftPeer::connect(SoftPeer& server) {
  start_connecting(server.listen());
  server.accept();
  expect(RDMA_CM_EVENT_ESTABLISHED);
  server.expect(RDMA_CM_EVENT_ESTABLISHED);
}

int SoftPeer::receive(ibv_sge sge, uint64_t wr_id) const {
  ibv_recv_wr request{.wr_id = wr_id, .sg_list = &sge, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return srq != nullptr ? ibv_post_srq_recv(srq, &request, &refused)
                        : ibv_post_recv(id->qp, &request, &refused);
}

int SoftPeer::send(ibv_sge sge, unsigned flags) const {
  ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags};
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(id->qp, &request, &refused);
}

int SoftPeer::rdma(ibv_wr_opcode opcode, ibv_sge sge, const void* remote, uint32_t key) const {
  ibv_send_wr request{
      .sg_list = &sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  request.wr.rdma = {reinterpret_cast<uintptr_t>(remote), key};
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(id->qp, &request, &refused);
}

void SoftPeer::speak_first() const {
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  request.wr.rdma.rkey = 1;  // Chelsio takes any but 0
  ibv_send_wr* refused = nullptr;
  REQUIRE(ibv_post_send(id->qp, &request, &refused) == 0);
}

bool SoftPeer::has_event() const {
  pollfd events{.fd = channel_->fd, .events = POLLIN};
  return poll(&events, 1, 0) == 1;
}

ibv_wc SoftPeer::completion() const {
  ibv_wc result{};
  REQUIRE(eventually([&] { return ibv_poll_cq(cq, 1, &result) == 1; }));
  return result;
}

}  // namespace weft::test
