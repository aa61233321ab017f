// What each profile of soft0 enforces. Run a tag with SOFTVERBS_PROFILE set to its name.

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

TEST_CASE_METHOD(Device, "only polling a signaled completion frees send slots", "[.infiniband]") {
  auto [a, b] = Pair(*this);
  const bool signal_last = GENERATE(true, false);
  Request write = Request(IBV_WR_RDMA_WRITE, {a.memory.put("slot")}).remote(b.memory).unsignaled();
  for (uint32_t i = 1; i < a.granted().max_send_wr; ++i) a.post(write);
  a.post(write.remote(b.memory, 8).flags(signal_last ? IBV_SEND_SIGNALED : 0));
  const Memory& target = b.memory;
  REQUIRE(eventually([&] { return target.text(8, 4) == "slot"; }));
  CHECK(write.post_to(a.qp()) == ENOMEM);
  if (signal_last) {
    a.sent();
    for (uint32_t i = 0; i < a.granted().max_send_wr; ++i) a.post(write);
  } else {
    CHECK(stays_empty(a.send_cq));
  }
  CHECK(write.post_to(a.qp()) == ENOMEM);
}

TEST_CASE_METHOD(Device, "a device may lack dmabufs", "[.minimal]") {
  CHECK(ibv_reg_dmabuf_mr(pd(), 0, 8, 0, -1, 0) == nullptr);
  CHECK(errno == EOPNOTSUPP);
}

TEST_CASE_METHOD(Device, "a CQ that overruns is dead", "[.infiniband]") {
  const auto [a, b] = Pair(*this, {.cq_entries = 4});
  const int capacity = a.send_cq->cqe;
  const Request write = Request(IBV_WR_RDMA_WRITE, {a.memory.span(0, 8)}).remote(b.memory);
  for (int i = 0; i <= capacity; ++i) a.post(write);
  // The poll comes first because it is what makes soft0 write the completions.
  ibv_wc completion{};
  CHECK(ibv_poll_cq(a.send_cq.get(), 1, &completion) < 0);
  CHECK(raises(IBV_EVENT_CQ_ERR, a.send_cq.get()));
  CHECK(ibv_poll_cq(a.send_cq.get(), 1, &completion) < 0);
}

TEST_CASE_METHOD(Device, "a failed completion's undefined fields are garbage", "[.infiniband]") {
  const auto [a, b] = Pair(*this);
  a.receive(1);
  a.enter(IBV_QPS_ERR);
  const ibv_wc receive = a.received(IBV_WC_WR_FLUSH_ERR);
  CHECK(receive.wr_id == 1);
  CHECK(receive.qp_num == a.qp()->qp_num);
  CHECK(receive.opcode != IBV_WC_RECV);
  CHECK(receive.byte_len > Memory::kSize);
  CHECK(a.perform({IBV_WR_SEND, {}}, IBV_WC_WR_FLUSH_ERR).opcode != IBV_WC_SEND);
}

TEST_CASE_METHOD(Device, "at most 16 reads can be outstanding", "[.infiniband]") {
  CHECK(limits().max_qp_rd_atom == 16);
  CHECK(limits().max_qp_init_rd_atom == 16);
  const Endpoint end(*this);
  end.enter(IBV_QPS_INIT);
  for (const ibv_qp_state state : {IBV_QPS_RTR, IBV_QPS_RTS}) {
    Transition next = end.transition(state, end.qp()->qp_num);
    next.attr.max_rd_atomic = next.attr.max_dest_rd_atomic = 17;
    CHECK(end.modify(next) == EINVAL);
    next.attr.max_rd_atomic = next.attr.max_dest_rd_atomic = 16;
    CHECK(end.modify(next) == 0);
  }
}

TEST_CASE_METHOD(Device, "a QP takes its unpolled completions with it", "[.infiniband]") {
  auto [a, b] = Pair(*this);
  b.receive();
  a.perform(send_of(a.memory.put("erased")));
  b.destroy_qp();
  CHECK(stays_empty(b.receive_cq));
}

TEST_CASE_METHOD(Device, "there are no SRQs, windows or inline data", "[.minimal]") {
  CHECK(limits().max_srq == 0);
  CHECK(limits().max_mw == 0);
  ibv_srq_init_attr init{.attr = {.max_wr = 1, .max_sge = 1}};
  const int srq_error = ibv_create_srq(pd(), &init) == nullptr ? errno : 0;
  CHECK(srq_error == EOPNOTSUPP);
  const int window_error = ibv_alloc_mw(pd(), IBV_MW_TYPE_2) == nullptr ? errno : 0;
  CHECK(window_error == EOPNOTSUPP);
  CHECK_FALSE(accepts({1, 1, 1, 1, 1}));
}

TEST_CASE_METHOD(Device, "queues are small", "[.minimal]") {
  CHECK(limits().max_qp_wr == 128);
  CHECK(limits().max_sge == 2);
  CHECK(limits().max_cqe == 1024);
  CHECK(accepts({128, 128, 2, 2}));
  CHECK_FALSE(accepts({129, 128, 2, 2}));
  CHECK_FALSE(accepts({128, 129, 2, 2}));
  CHECK_FALSE(accepts({128, 128, 3, 2}));
  CHECK_FALSE(accepts({128, 128, 2, 3}));
  CHECK(ibv_create_cq(context(), 1025, nullptr, nullptr, 0) == nullptr);
}

TEST_CASE_METHOD(Device, "a message is at most 1 MiB", "[.minimal]") {
  constexpr uint32_t kLimit = 1U << 20;
  CHECK(port().max_msg_sz == kLimit);
  std::vector<char> bytes(size_t{2} * (kLimit + 1));
  const auto region = own(ibv_reg_mr(pd(), bytes.data(), bytes.size(), kFullAccess), ibv_dereg_mr);
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const auto write = [&](uint32_t length) -> Request {
    return Request(IBV_WR_RDMA_WRITE, {{start, length, region->lkey}})
        .remote(start + length, region->rkey);
  };
  const auto [a, b] = Pair(*this);
  a.perform(write(kLimit));
  a.perform(write(kLimit + 1), IBV_WC_LOC_LEN_ERR);
}

TEST_CASE_METHOD(Device, "a buffer changed after posting is sent as changed", "[.late]") {
  auto [a, b] = Pair(*this);
  const ibv_wr_opcode opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE);
  b.receive();
  a.post(Request(opcode, {a.memory.put("before")}).remote(b.memory));
  a.memory.put("after!");
  a.sent();
  if (opcode == IBV_WR_SEND) b.received();
  CHECK(b.memory.text(0, 6) == "after!");
}

TEST_CASE_METHOD(Device, "a read's result is absent until it completes", "[.late]") {
  auto [a, b] = Pair(*this);
  b.memory.put("result");
  a.post(Request(IBV_WR_RDMA_READ, {a.memory.span(0, 6)}).remote(b.memory));
  CHECK(a.memory.word(0) == 0);
  a.sent();
  CHECK(a.memory.text(0, 6) == "result");
}

}  // namespace
}  // namespace weft::conformance
