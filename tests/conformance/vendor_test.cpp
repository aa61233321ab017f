// What each vendor's profile of soft0 gets wrong. Run a tag with SOFTVERBS_PROFILE set to its name.

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

constexpr Options kInline{.cap = {16, 16, 2, 2, 64}};

// What arrives of 24 bytes and 16 more.
std::string inline_pair_as_received(const Device& device) {
  auto [a, b] = Pair(device, kInline);
  a.memory.put(pattern(40));
  b.receive();
  a.perform(
      Request(IBV_WR_SEND, {a.memory.span(0, 24), a.memory.span(24, 16)}).flags(IBV_SEND_INLINE));
  return b.memory.text(0, b.received().byte_len);
}

TEST_CASE_METHOD(Device, "a window is at most 2 GiB", "[.mlx5]") {
  const auto [a, b] = Pair(*this);
  const auto window = own(ibv_alloc_mw(pd(), IBV_MW_TYPE_2), ibv_dealloc_mw);
  const ibv_mw_bind_info range{a.memory.mr(), a.memory.address(), (uint64_t{1} << 31) + 1};
  CHECK(Request(IBV_WR_BIND_MW, {}).binds(window.get(), window->rkey, range).post_to(a.qp()) ==
        EOPNOTSUPP);
}

TEST_CASE_METHOD(Device, "inline room takes from a send queue's depth", "[.mlx5]") {
  CHECK(accepts({4681, 1, 1, 1, 216}));
  CHECK_FALSE(accepts({4682, 1, 1, 1, 216}));
  CHECK(accepts({8192, 1, 1, 1, 60}));
}

TEST_CASE_METHOD(Device, "inline data is garbled", "[.bnxt_re]") {
  const std::string received = inline_pair_as_received(*this);
  CHECK(received.size() == 40);
  CHECK(received != pattern(40));
}

TEST_CASE_METHOD(Device, "windows are claimed, and missing", "[.bnxt_re]") {
  CHECK((limits().device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0);
  CHECK(ibv_alloc_mw(pd(), IBV_MW_TYPE_2) == nullptr);
}

TEST_CASE_METHOD(Device, "a request with no element takes an earlier one's length", "[.bnxt_re]") {
  const auto [a, b] = Pair(*this);
  ibv_sge element = a.memory.span(0, 8);
  ibv_send_wr empty{.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr first{.next = &empty, .sg_list = &element, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_send_wr* refused = nullptr;
  b.receive();
  REQUIRE(ibv_post_send(a.qp(), &first, &refused) == 0);
  a.sent(IBV_WC_LOC_PROT_ERR);
}

TEST_CASE_METHOD(Device, "fetch-and-add adds the wrong operand", "[.bnxt_re]") {
  auto [a, b] = Pair(*this);
  a.perform(
      Request(IBV_WR_ATOMIC_FETCH_AND_ADD, {a.memory.span(0, 8)}).remote(b.memory).operands(1, 7));
  CHECK(b.memory.word(0) == 7);
}

TEST_CASE_METHOD(Device, "a failed QP on an SRQ takes its CQ along", "[.bnxt_re]") {
  ibv_srq_init_attr init{.attr = {.max_wr = 4, .max_sge = 1}};
  const auto shared = own(ibv_create_srq(pd(), &init), ibv_destroy_srq);
  const auto [a, b] = Pair(*this, {.srq = shared.get()});
  a.enter(IBV_QPS_ERR);
  ibv_wc completion{};
  CHECK(ibv_poll_cq(a.receive_cq.get(), 1, &completion) < 0);
}

TEST_CASE_METHOD(Device, "an error goes to the oldest unsignaled request", "[.bnxt_re][.irdma]") {
  const auto [a, b] = Pair(*this);
  const Request write = Request(IBV_WR_RDMA_WRITE, {a.memory.span(0, 8)}).remote(b.memory);
  a.post(Request(write).unsignaled().id(1));
  a.post(Request(write).remote(b.memory, Memory::kSize).id(2));
  CHECK(a.sent(IBV_WC_REM_ACCESS_ERR).wr_id == 1);
  CHECK(a.sent(IBV_WC_WR_FLUSH_ERR).wr_id == 2);
}

TEST_CASE_METHOD(Device, "only the first element of inline data is sent", "[.irdma]") {
  CHECK(inline_pair_as_received(*this) == pattern(24));
}

TEST_CASE_METHOD(Device, "a write with no element takes one all the same", "[.irdma]") {
  auto [a, b] = Pair(*this);
  ibv_sge element = a.memory.put("unasked");
  ibv_send_wr write{
      .sg_list = &element, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  write.wr.rdma = {b.memory.address(), b.memory.rkey()};
  ibv_send_wr* refused = nullptr;
  REQUIRE(ibv_post_send(a.qp(), &write, &refused) == 0);
  a.sent();
  CHECK(b.memory.text(0, 7) == "unasked");
}

TEST_CASE_METHOD(Device, "a write with an immediate completes as a receive", "[.irdma]") {
  const auto [a, b] = Pair(*this);
  b.receive();
  a.perform(Request(IBV_WR_RDMA_WRITE_WITH_IMM, {a.memory.span(0, 8)}).remote(b.memory));
  CHECK(b.received().opcode == IBV_WC_RECV);
}

TEST_CASE_METHOD(Device, "an empty write needs a key", "[.cxgb4]") {
  const auto [a, b] = Pair(*this);
  a.perform(Request(IBV_WR_RDMA_WRITE, {}).remote(b.memory));
  a.perform(Request(IBV_WR_RDMA_WRITE, {}), IBV_WC_WR_FLUSH_ERR);
}

}  // namespace
}  // namespace weft::conformance
