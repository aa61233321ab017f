#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

TEST_CASE_METHOD(Device, "a QP passes through its states in order", "[state]") {
  const Endpoint end(*this);
  const uint32_t self = end.qp()->qp_num;
  CHECK(end.state() == IBV_QPS_RESET);
  CHECK(end.modify(end.transition(IBV_QPS_RTR, self)) == EINVAL);
  end.enter(IBV_QPS_INIT);
  CHECK(end.modify(end.transition(IBV_QPS_RTS)) == EINVAL);
  end.enter(IBV_QPS_RTR, self);
  CHECK(end.modify(end.transition(IBV_QPS_INIT)) == EINVAL);
  end.enter(IBV_QPS_RTS);
  CHECK(end.modify(end.transition(IBV_QPS_RTR, self)) == EINVAL);
  CHECK(end.state() == IBV_QPS_RTS);
  end.enter(IBV_QPS_ERR);
  CHECK(end.modify(end.transition(IBV_QPS_INIT)) == EINVAL);
  CHECK(end.modify(end.transition(IBV_QPS_RTS)) == EINVAL);
  end.enter(IBV_QPS_RESET);
  CHECK(end.state() == IBV_QPS_RESET);
}

TEST_CASE_METHOD(Device, "a transition needs each of its required attributes", "[state]") {
  const Endpoint end(*this, {.type = GENERATE(IBV_QPT_RC, IBV_QPT_UD)});
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    const Transition complete = end.transition(state, end.qp()->qp_num);
    for (int attribute = IBV_QP_STATE << 1; attribute <= complete.mask; attribute <<= 1) {
      if ((complete.mask & attribute) == 0) continue;
      CAPTURE(state, attribute);
      REQUIRE(end.modify({complete.attr, complete.mask & ~attribute}) == EINVAL);
    }
    REQUIRE(end.modify(complete) == 0);
    CHECK(end.state() == state);
  }
}

TEST_CASE_METHOD(Device, "a transition refuses foreign attributes and bad values", "[state]") {
  const Endpoint end(*this);
  Transition init = end.transition(IBV_QPS_INIT);
  SECTION("a later state's attribute") { init.mask |= IBV_QP_SQ_PSN; }
  SECTION("a datagram attribute") { init.mask |= IBV_QP_QKEY; }
  SECTION("no such port") { init.attr.port_num = 99; }
  CHECK(end.modify(init) == EINVAL);
  CHECK(end.state() == IBV_QPS_RESET);
}

TEST_CASE_METHOD(Device, "receives can be posted from INIT and sends from RTS", "[state]") {
  const Endpoint end(*this);
  const Request request = send_of(end.memory.span(0, 8));
  CHECK(end.try_receive({end.memory.span(0, 8)}) == EINVAL);
  CHECK(request.post_to(end.qp()) == EINVAL);
  end.enter(IBV_QPS_INIT);
  CHECK(end.try_receive({end.memory.span(0, 8)}) == 0);
  CHECK(request.post_to(end.qp()) == EINVAL);
  end.enter(IBV_QPS_RTR, end.qp()->qp_num);
  CHECK(request.post_to(end.qp()) == EINVAL);
}

TEST_CASE_METHOD(Device, "a QP in RTR receives into a buffer posted in INIT", "[state]") {
  Endpoint a(*this);
  const Endpoint b(*this);
  b.enter(IBV_QPS_INIT);
  b.receive(5);
  b.enter(IBV_QPS_RTR, a.qp()->qp_num);
  a.bring_up(b.qp()->qp_num);
  a.perform(send_of(a.memory.put("early")));
  CHECK(b.received().wr_id == 5);
  CHECK(b.memory.text(0, 5) == "early");
}

TEST_CASE_METHOD(Device, "a QP can be connected to itself", "[state]") {
  Endpoint end(*this);
  end.bring_up(end.qp()->qp_num);
  end.receive(end.memory.span(100, 4));
  end.perform(send_of(end.memory.put("self")));
  end.received();
  end.perform(Request(IBV_WR_RDMA_READ, {end.memory.span(104, 4)}).remote(end.memory, 100));
  CHECK(end.memory.text(100, 8) == "selfself");
  end.perform(Request(IBV_WR_ATOMIC_FETCH_AND_ADD, {end.memory.span(0, 8)})
                  .remote(end.memory, 8)
                  .operands(3));
  CHECK(end.memory.word(1) == 3);
}

TEST_CASE_METHOD(Device, "a query returns what a QP was given", "[state]") {
  const auto [a, b] = Pair(*this, {.signal_all = true, .timeout = 17, .rnr_retry = 5});
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  const int mask = a.transition(IBV_QPS_INIT).mask | a.transition(IBV_QPS_RTR).mask |
                   a.transition(IBV_QPS_RTS).mask | IBV_QP_CAP;
  REQUIRE(ibv_query_qp(a.qp(), &attr, mask, &init) == 0);
  CHECK(attr.qp_state == IBV_QPS_RTS);
  CHECK(attr.dest_qp_num == b.qp()->qp_num);
  CHECK(attr.path_mtu == IBV_MTU_1024);
  CHECK(attr.qp_access_flags == kRemoteAccess);
  CHECK(attr.port_num == kPort);
  CHECK(attr.timeout == 17);
  CHECK(attr.retry_cnt == 6);
  CHECK(attr.rnr_retry == 5);
  CHECK(attr.max_rd_atomic == 4);
  CHECK(attr.cap.max_send_wr >= 16);
  CHECK(init.qp_type == IBV_QPT_RC);
  CHECK(init.send_cq == a.send_cq.get());
  CHECK(init.recv_cq == a.receive_cq.get());
  CHECK(init.sq_sig_all == 1);
}

TEST_CASE_METHOD(Device, "entering ERR flushes both queues in order", "[state]") {
  const auto [a, b] = Pair(*this);
  for (const uint64_t id : {1, 2}) a.receive(id);
  a.post(send_of(a.memory.span(0, 8)).id(3));
  a.post(send_of(a.memory.span(0, 8)).id(4).unsignaled());
  a.enter(IBV_QPS_ERR);
  for (const uint64_t id : {1, 2}) CHECK(a.received(IBV_WC_WR_FLUSH_ERR).wr_id == id);
  for (const uint64_t id : {3, 4}) CHECK(a.sent(IBV_WC_WR_FLUSH_ERR).wr_id == id);
  CHECK(b.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Device, "requests posted in ERR are flushed", "[state]") {
  const auto [a, b] = Pair(*this);
  a.enter(IBV_QPS_ERR);
  CHECK(a.perform(send_of(a.memory.span(0, 8)).id(1), IBV_WC_WR_FLUSH_ERR).wr_id == 1);
  REQUIRE(stays_empty(a.receive_cq));
  a.receive(2);
  const auto flushed = next_completion(a.receive_cq.get(), patience(kFlushesReceivePostedInError));
  REQUIRE(flushed.has_value() == expected(kFlushesReceivePostedInError));
  if (flushed) CHECK(flushed->status == IBV_WC_WR_FLUSH_ERR);
}

TEST_CASE_METHOD(Device, "a reset QP forgets its requests and can be used again", "[state]") {
  Pair pair(*this);
  auto& [a, b] = pair;
  b.receive(1);
  a.perform(send_of(a.memory.put("first")));
  b.received();
  b.receive(2);
  a.enter(IBV_QPS_ERR);
  a.enter(IBV_QPS_RESET);
  b.enter(IBV_QPS_RESET);
  pair.connect();
  b.receive(3);
  a.perform(send_of(a.memory.put("again")));
  CHECK(b.received().wr_id == 3);
  CHECK(b.memory.text(0, 5) == "again");
}

TEST_CASE_METHOD(Device, "an object in use cannot be destroyed", "[state]") {
  const auto channel = own(ibv_create_comp_channel(context()), ibv_destroy_comp_channel);
  const Endpoint end(*this, {.receive_channel = channel.get()});
  CHECK(ibv_destroy_cq(end.send_cq.get()) == EBUSY);
  CHECK(ibv_destroy_comp_channel(channel.get()) == EBUSY);
  CHECK(ibv_dealloc_pd(pd()) == EBUSY);
}

TEST_CASE_METHOD(Device, "remote write access needs local write access", "[state]") {
  uint64_t word = 0;
  const int access = GENERATE(IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC);
  const ibv_mr* region = ibv_reg_mr(pd(), &word, sizeof word, access);
  const int error = errno;
  CHECK(region == nullptr);
  CHECK(error == EINVAL);
}

}  // namespace
}  // namespace weft::conformance
