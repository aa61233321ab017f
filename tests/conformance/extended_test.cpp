#include <arpa/inet.h>

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

// A connection whose first QP is posted to through the ibv_wr_* calls.
struct Builder : Device {
  static Options extended() {
    Options options{.extended_operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
                                           IBV_QP_EX_WITH_RDMA_READ |
                                           IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
    options.cap.max_inline_data = 32;
    return options;
  }

  Builder() { REQUIRE(qp != nullptr); }

  ibv_qp_ex* next(uint64_t id, unsigned flags = 0) const {
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED | flags;
    return qp;
  }

  void attach(ibv_sge span) const { ibv_wr_set_sge(qp, span.lkey, span.addr, span.length); }

  Pair pair{*this, extended()};
  Endpoint& a = pair.a;
  Endpoint& b = pair.b;
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(a.qp());
};

int destroy_extended_cq(ibv_cq_ex* cq) { return ibv_destroy_cq(ibv_cq_ex_to_cq(cq)); }

TEST_CASE_METHOD(Builder, "a built batch runs in order", "[extended]") {
  b.receive(b.memory.span(100, 8));
  b.memory.word(2) = 40;
  ibv_wr_start(qp);
  ibv_wr_rdma_write(next(1), b.memory.rkey(), b.memory.address());
  attach(a.memory.put("written"));
  ibv_wr_rdma_read(next(2), b.memory.rkey(), b.memory.address());
  attach(a.memory.span(200, 7));
  ibv_wr_atomic_fetch_add(next(3), b.memory.rkey(), b.memory.address(16), 2);
  attach(a.memory.span(16, 8));
  ibv_wr_send(next(4));
  attach(a.memory.put("sent", 300));
  REQUIRE(ibv_wr_complete(qp) == 0);
  for (const uint64_t id : {1, 2, 3, 4}) CHECK(a.sent().wr_id == id);
  b.received();
  CHECK(a.memory.text(200, 7) == "written");
  CHECK(a.memory.word(2) == 40);
  CHECK(b.memory.word(2) == 42);
  CHECK(b.memory.text(100, 4) == "sent");
}

TEST_CASE_METHOD(Builder, "built inline data is copied at once", "[extended]") {
  std::string text = "inline";
  b.receive();
  ibv_wr_start(qp);
  ibv_wr_send(next(1, expected(kBuilderNeedsInlineFlag) ? IBV_SEND_INLINE : 0));
  ibv_wr_set_inline_data(qp, text.data(), text.size());
  text.assign(6, '-');
  REQUIRE(ibv_wr_complete(qp) == 0);
  a.sent();
  CHECK(b.received().byte_len == 6);
  CHECK(b.memory.text(0, 6) == "inline");
}

TEST_CASE_METHOD(Builder, "an aborted batch posts nothing", "[extended]") {
  b.receive();
  ibv_wr_start(qp);
  ibv_wr_send(next(1));
  attach(a.memory.put("abandoned"));
  ibv_wr_abort(qp);
  ibv_wr_start(qp);
  ibv_wr_send(next(2));
  attach(a.memory.put("kept"));
  REQUIRE(ibv_wr_complete(qp) == 0);
  CHECK(a.sent().wr_id == 2);
  CHECK(b.received().byte_len == 4);
}

TEST_CASE_METHOD(Device, "an extended CQ is read field by field", "[extended]") {
  ibv_cq_init_attr_ex init{
      .cqe = 16, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM};
  const auto owner = own(ibv_create_cq_ex(context(), &init), destroy_extended_cq);
  ibv_cq_ex* cq = owner.get();
  auto [a, b] = Pair(*this, {}, {.receive_cq = ibv_cq_ex_to_cq(cq)});
  ibv_poll_cq_attr attr{};
  REQUIRE(ibv_start_poll(cq, &attr) == ENOENT);
  b.receive(5);
  a.perform(Request(IBV_WR_SEND_WITH_IMM, {a.memory.put("fields")}).immediate(9));
  REQUIRE(eventually([&] { return ibv_start_poll(cq, &attr) == 0; }));
  CHECK(cq->status == IBV_WC_SUCCESS);
  CHECK(cq->wr_id == 5);
  CHECK(ibv_wc_read_opcode(cq) == IBV_WC_RECV);
  CHECK(ibv_wc_read_byte_len(cq) == 6);
  CHECK(ibv_wc_read_qp_num(cq) == b.qp()->qp_num);
  CHECK((ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM) != 0);
  CHECK(ntohl(ibv_wc_read_imm_data(cq)) == 9);
  CHECK(ibv_next_poll(cq) == ENOENT);
  ibv_end_poll(cq);
}

}  // namespace
}  // namespace weft::conformance
