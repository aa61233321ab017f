#include "tests/memory/plain_peer.hpp"

#include <poll.h>

#include "tests/support/catch.hpp"

namespace weft::memory_test {

using rdm::Header;
using rdm::Op;
using verbs::channel::Hello;

PlainPeer::PlainPeer(Node& node) : node_(node) {
  constexpr int kResolveMilliseconds = 30'000;
  static uint16_t last_port = 0;
  rdma_cm_id* id = nullptr;
  REQUIRE(rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP) == 0);
  id_ = {id, [](rdma_cm_id* ended) {
           if (ended->qp != nullptr) rdma_destroy_qp(ended);
           rdma_destroy_id(ended);
         }};
  const Address name = node.name();
  REQUIRE(rdma_resolve_addr(id, name.with_port(0).data(), name.data(), kResolveMilliseconds) == 0);
  expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  REQUIRE(rdma_resolve_route(id, kResolveMilliseconds) == 0);
  expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  create_qp();
  post_receive();

  const Hello hello{.magic = Hello::kMagic,
                    .version = rdm::kWireVersion,
                    .instance = 1,
                    .eager_size = rdm::kLeastEagerSize,
                    .credits = rdm::kLeastCredits,
                    .port = ++last_port};
  rdma_conn_param param{&hello, sizeof hello, 1, 1, 1, 7, 7};
  REQUIRE(rdma_connect(id, &param) == 0);
  expect(RDMA_CM_EVENT_ESTABLISHED);
  node.send_to(name.with_port(hello.port));
  // The node has the connection once it has taken a message from it.
  node.receive({});
  std::memset(&memory_[kPacketSize], 0, sizeof(Header));
  REQUIRE(perform({.opcode = IBV_WR_SEND}, memory_.subspan(kPacketSize, sizeof(Header))) ==
          IBV_WC_SUCCESS);
  REQUIRE(node.outcome(node) == 0);
}

void PlainPeer::create_qp() {
  pd_.reset(ibv_alloc_pd(id_->verbs));
  REQUIRE(pd_);
  region_.reset(ibv_reg_mr(pd_.get(), memory_.data(), memory_.size(), int{IBV_ACCESS_LOCAL_WRITE}));
  sends_.reset(ibv_create_cq(id_->verbs, 4, nullptr, nullptr, 0));
  receives_.reset(ibv_create_cq(id_->verbs, 4, nullptr, nullptr, 0));
  REQUIRE((region_ && sends_ && receives_));
  ibv_qp_init_attr attr{.send_cq = sends_.get(),
                        .recv_cq = receives_.get(),
                        .cap = {2, 2, 1, 1},
                        .qp_type = IBV_QPT_RC,
                        .sq_sig_all = 1};
  REQUIRE(rdma_create_qp(id_.get(), pd_.get(), &attr) == 0);
}

void PlainPeer::expect(rdma_cm_event_type type) const {
  pollfd ready{channel_->fd, POLLIN};
  wait_for("a connection event", [&] { return poll(&ready, 1, 10) == 1; });
  rdma_cm_event* event = nullptr;
  REQUIRE(rdma_get_cm_event(channel_.get(), &event) == 0);
  const rdma_cm_event_type came = event->event;
  rdma_ack_cm_event(event);
  REQUIRE(came == type);
}

void PlainPeer::post_receive() const {
  ibv_sge sge{address_of(memory_), kPacketSize, region_->lkey};
  ibv_recv_wr request{.sg_list = &sge, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  REQUIRE(ibv_post_recv(id_->qp, &request, &refused) == 0);
}

PlainPeer::Rts PlainPeer::rts_of(const Spans& buffers) {
  node_.send(buffers);
  Rts rts{};
  while (rts.header.op != Op::kRts) {
    ibv_wc arrival{};
    wait_for("an RTS",
             [&] { return node_.drive(), ibv_poll_cq(receives_.get(), 1, &arrival) == 1; });
    REQUIRE(arrival.status == IBV_WC_SUCCESS);
    std::memcpy(&rts, memory_.data(), sizeof rts);
    post_receive();
  }
  ++owed_credits_;
  return rts;
}

void PlainPeer::finish(const Rts& rts, bool invalidate_if_allowed) {
  const Header fin{.op = Op::kFin, .credits = std::exchange(owed_credits_, 0), .id = rts.header.id};
  std::memcpy(&memory_[kPacketSize], &fin, sizeof fin);
  const bool invalidate = invalidate_if_allowed && (rts.header.flags & Header::kFinRevokes) != 0;
  ibv_send_wr request{.opcode = invalidate ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND};
  request.invalidate_rkey = static_cast<uint32_t>(rts.segments[0].key);
  REQUIRE(perform(request, memory_.subspan(kPacketSize, sizeof fin)) == IBV_WC_SUCCESS);
  REQUIRE(node_.outcome(node_) == 0);
}

ibv_wc_status PlainPeer::access(ibv_wr_opcode opcode, const Segment& segment) {
  ibv_send_wr request{.opcode = opcode};
  request.wr.rdma = {segment.address, static_cast<uint32_t>(segment.key)};
  return perform(request, last_read());
}

// The node is not driven meanwhile, so it cannot catch up on an invalidation that it still owes.
ibv_wc_status PlainPeer::perform(ibv_send_wr request, Span local) const {
  ibv_sge sge{address_of(local), static_cast<uint32_t>(local.size()), region_->lkey};
  request.sg_list = &sge;
  request.num_sge = 1;
  ibv_send_wr* refused = nullptr;
  REQUIRE(ibv_post_send(id_->qp, &request, &refused) == 0);
  ibv_wc completion{};
  wait_for("the plain peer", [&] { return ibv_poll_cq(sends_.get(), 1, &completion) == 1; });
  return completion.status;
}

}  // namespace weft::memory_test
