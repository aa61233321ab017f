#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

constexpr uint32_t kKeyDamage = 0x55;

// Runs a request that must fail, and checks that it takes its QP and all later work with it.
void check_fatal(const Endpoint& end, Request request, ibv_wc_status status) {
  end.receive(1);
  end.post(request.id(2).unsignaled());
  end.post(Request(IBV_WR_RDMA_WRITE, {}).id(3).unsignaled());
  const ibv_wc failed = end.sent(status);
  CHECK(failed.wr_id == 2);
  CHECK(failed.qp_num == end.qp()->qp_num);
  CHECK(end.sent(IBV_WC_WR_FLUSH_ERR).wr_id == 3);
  CHECK(end.received(IBV_WC_WR_FLUSH_ERR).wr_id == 1);
  CHECK(end.fails());
}

int right_for(ibv_wr_opcode opcode) {
  if (opcode == IBV_WR_RDMA_WRITE) return IBV_ACCESS_REMOTE_WRITE;
  return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_ATOMIC;
}

ibv_wr_opcode each_remote_operation() {
  return GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
}

// A request that changes the target if it is a write or an atomic.
Request probe(ibv_wr_opcode opcode, Endpoint& from) {
  return Request(opcode, {from.memory.put("intruder")}).operands(1);
}

TEST_CASE_METHOD(Device, "a bad source buffer fails only the sender", "[error]") {
  const auto other_pd = own(ibv_alloc_pd(context()), ibv_dealloc_pd);
  const Memory foreign(other_pd.get());
  const auto [a, b] = Pair(*this);
  ibv_sge source = a.memory.span(0, 8);
  SECTION("wrong key") { source.lkey ^= kKeyDamage; }
  SECTION("past the end") { source = a.memory.span(Memory::kSize - 7, 8); }
  SECTION("another protection domain") { source = foreign.span(0, 8); }
  b.receive();
  check_fatal(a, send_of(source), expected(kBadSource));
  CHECK(stays_empty(b.receive_cq));
  CHECK(b.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Device, "a result needs a writable buffer", "[error]") {
  const Memory read_only(pd(), 0);
  auto [a, b] = Pair(*this);
  b.memory.put("contents");
  const ibv_wr_opcode opcode = GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
  check_fatal(a, Request(opcode, {read_only.span(0, 8)}).remote(b.memory), IBV_WC_LOC_PROT_ERR);
  CHECK(read_only.untouched());
}

TEST_CASE_METHOD(Device, "a bad receive buffer fails both sides", "[error]") {
  const Memory read_only(pd(), 0);
  auto [a, b] = Pair(*this);
  ibv_sge sink = b.memory.span(0, 8);
  SECTION("wrong key") { sink.lkey ^= kKeyDamage; }
  SECTION("not writable") { sink = read_only.span(0, 8); }
  b.receive(sink, 4);
  check_fatal(a, send_of(a.memory.put("intruder")), IBV_WC_REM_OP_ERR);
  CHECK(b.received(expected(kBadReceiveBuffer)).wr_id == 4);
  CHECK(b.fails());
  CHECK(b.memory.untouched());
  CHECK(read_only.untouched());
}

TEST_CASE_METHOD(Device, "a message longer than its receive fails both sides", "[error]") {
  auto [a, b] = Pair(*this);
  b.receive(b.memory.span(0, 8), 4);
  b.receive(5);
  check_fatal(a, send_of(a.memory.put("ninebytes")), expected(kSendTooLong));
  CHECK(b.received(expected(kReceiveTooShort)).wr_id == 4);
  CHECK(b.received(IBV_WC_WR_FLUSH_ERR).wr_id == 5);
  CHECK(b.fails());
  CHECK(b.memory.word(1) == 0);
}

TEST_CASE_METHOD(Device, "a bad remote buffer fails both sides", "[error]") {
  const ibv_wr_opcode opcode = each_remote_operation();
  CAPTURE(opcode);
  const auto other_pd = own(ibv_alloc_pd(context()), ibv_dealloc_pd);
  const Memory foreign(other_pd.get());
  const Memory restricted(pd(), kFullAccess & ~right_for(opcode));
  auto [a, b] = Pair(*this);
  Request request = probe(opcode, a);
  SECTION("wrong key") { request.remote(b.memory.address(), b.memory.rkey() ^ kKeyDamage); }
  SECTION("before the start") { request.remote(b.memory.address() - 8, b.memory.rkey()); }
  SECTION("past the end") { request.remote(b.memory, Memory::kSize); }
  SECTION("without the right") { request.remote(restricted); }
  SECTION("another protection domain") { request.remote(foreign); }
  SECTION("deregistered") { request.remote(Memory(pd())); }
  check_fatal(a, request, IBV_WC_REM_ACCESS_ERR);
  CHECK(b.fails());
  CHECK(b.memory.untouched());
  CHECK(restricted.untouched());
  CHECK(foreign.untouched());
}

TEST_CASE_METHOD(Device, "the target of a refused access is told", "[error]") {
  auto [a, b] = Pair(*this);
  b.receive(4);
  a.perform(probe(IBV_WR_RDMA_WRITE, a).remote(b.memory, Memory::kSize - 7), IBV_WC_REM_ACCESS_ERR);
  CHECK(b.received(IBV_WC_WR_FLUSH_ERR).wr_id == 4);
  CHECK(raises(IBV_EVENT_QP_ACCESS_ERR, b.qp(), patience(kRaisesAccessErrorEvent)) ==
        expected(kRaisesAccessErrorEvent));
  CHECK(b.memory.untouched());
}

TEST_CASE_METHOD(Device, "a QP refuses operations that it has not enabled", "[error]") {
  const ibv_wr_opcode opcode = each_remote_operation();
  CAPTURE(opcode);
  auto [a, b] =
      Pair(*this, {}, {.access = static_cast<unsigned>(kRemoteAccess & ~right_for(opcode))});
  check_fatal(a, probe(opcode, a).remote(b.memory), IBV_WC_REM_INV_REQ_ERR);
  CHECK(b.fails());
  CHECK(b.memory.untouched());
}

TEST_CASE_METHOD(Device, "a misaligned atomic is an invalid request", "[error]") {
  auto [a, b] = Pair(*this);
  const Request add = probe(IBV_WR_ATOMIC_FETCH_AND_ADD, a).remote(b.memory, 4);
  if (expected(kPostsMisalignedAtomic)) {
    check_fatal(a, add, IBV_WC_REM_INV_REQ_ERR);
    CHECK(b.fails());
  } else {
    CHECK(add.post_to(a.qp()) == EINVAL);
  }
  CHECK(b.memory.untouched());
}

TEST_CASE_METHOD(Device, "running out of RNR retries fails only the sender", "[error]") {
  const auto [a, b] = Pair(*this, {.rnr_retry = static_cast<uint8_t>(GENERATE(0, 2))});
  check_fatal(a, send_of(a.memory.span(0, 8)), IBV_WC_RNR_RETRY_EXC_ERR);
  CHECK(b.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Device, "a request to a dead QP runs out of retries", "[error]") {
  auto [a, b] = Pair(*this, {.timeout = 10});
  const ibv_wr_opcode opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE);
  SECTION("in error") { b.enter(IBV_QPS_ERR); }
  SECTION("destroyed") { b.destroy_qp(); }
  check_fatal(a, probe(opcode, a).remote(b.memory), IBV_WC_RETRY_EXC_ERR);
  CHECK(b.memory.untouched());
}

TEST_CASE_METHOD(Device, "that failure comes after what other QPs had finished", "[error]") {
  const auto [a, b] = Pair(*this);
  auto [doomed, dead] = Pair(*this, {.send_cq = a.send_cq.get(), .timeout = 14});
  dead.destroy_qp();
  b.receive();
  a.post(send_of(a.memory.span(0, 8)));
  b.received();
  doomed.post(send_of(doomed.memory.span(0, 8)));
  CHECK(a.sent().qp_num == a.qp()->qp_num);
  CHECK(a.sent(IBV_WC_RETRY_EXC_ERR).qp_num == doomed.qp()->qp_num);
}

TEST_CASE_METHOD(Device, "a request beyond the QP's capabilities is refused", "[error]") {
  const auto [a, b] = Pair(*this);
  const ibv_sge byte = a.memory.span(0, 1);
  const ibv_qp_cap& cap = a.granted();
  CHECK(Request(IBV_WR_SEND, std::vector(cap.max_send_sge + 1, byte)).post_to(a.qp()) != 0);
  CHECK(a.try_receive(std::vector(cap.max_recv_sge + 1, byte)) != 0);
  Request too_long = send_of(a.memory.span(0, cap.max_inline_data + 1));
  CHECK(too_long.flags(IBV_SEND_INLINE).post_to(a.qp()) != 0);
  b.receive();
  a.perform(send_of(byte));
  CHECK(b.received().byte_len == 1);
}

TEST_CASE_METHOD(Device, "a full send queue refuses the rest of a list", "[error]") {
  const auto [a, b] = Pair(*this);
  std::vector<ibv_send_wr> list(a.granted().max_send_wr + 2, {.opcode = IBV_WR_SEND});
  for (size_t i = 1; i < list.size(); ++i) list[i - 1].next = &list[i];
  ibv_send_wr* bad = nullptr;
  CHECK(ibv_post_send(a.qp(), list.data(), &bad) == ENOMEM);
  CHECK(bad == &list[a.granted().max_send_wr]);
}

TEST_CASE_METHOD(Device, "a full receive queue refuses the rest of a list", "[error]") {
  const auto [a, b] = Pair(*this);
  std::vector<ibv_recv_wr> list(a.granted().max_recv_wr + 2);
  for (size_t i = 1; i < list.size(); ++i) list[i - 1].next = &list[i];
  ibv_recv_wr* bad = nullptr;
  CHECK(ibv_post_recv(a.qp(), list.data(), &bad) == ENOMEM);
  CHECK(bad == &list[a.granted().max_recv_wr]);
}

}  // namespace
}  // namespace weft::conformance
