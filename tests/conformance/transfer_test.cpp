#include <arpa/inet.h>

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

TEST_CASE_METHOD(Device, "a send delivers its bytes and completes on both sides", "[transfer]") {
  auto [a, b] = Pair(*this);
  const uint32_t length = GENERATE(1, 53, 1024, 1025, 60'000);
  b.receive(7);
  const ibv_wc sent = a.perform(send_of(a.memory.put(pattern(length))).id(8));
  CHECK(sent.wr_id == 8);
  CHECK(sent.opcode == IBV_WC_SEND);
  CHECK(sent.qp_num == a.qp()->qp_num);
  const ibv_wc received = b.received();
  CHECK(received.wr_id == 7);
  CHECK(received.opcode == IBV_WC_RECV);
  CHECK(received.qp_num == b.qp()->qp_num);
  CHECK(received.byte_len == length);
  CHECK((received.wc_flags & IBV_WC_WITH_IMM) == 0);
  CHECK(b.memory.text(0, length + 1) == pattern(length) + '\0');
}

TEST_CASE_METHOD(Device, "a send gathers and a receive scatters", "[transfer]") {
  auto [a, b] = Pair(*this);
  REQUIRE(b.try_receive({b.memory.span(200, 3), b.memory.span(100, 50)}) == 0);
  a.perform({IBV_WR_SEND, {a.memory.put("warp ", 64), a.memory.put("and weft")}});
  CHECK(b.received().byte_len == 13);
  CHECK(b.memory.text(200, 3) == "war");
  CHECK(b.memory.text(100, 10) == "p and weft");
}

TEST_CASE_METHOD(Device, "empty requests need no buffer and no key", "[transfer]") {
  const auto [a, b] = Pair(*this);
  REQUIRE(b.try_receive({}) == 0);
  a.perform({IBV_WR_SEND, {}});
  CHECK(b.received().byte_len == 0);
  CHECK(a.perform({IBV_WR_RDMA_WRITE, {}}).opcode == IBV_WC_RDMA_WRITE);
  CHECK(a.perform({IBV_WR_RDMA_READ, {}}).opcode == IBV_WC_RDMA_READ);
}

TEST_CASE_METHOD(Device, "inline data needs no key and is copied while posting", "[transfer]") {
  Options options;
  options.cap.max_inline_data = 32;
  const auto [a, b] = Pair(*this, options);
  std::string text = pattern(32);
  a.post(send_of({reinterpret_cast<uintptr_t>(text.data()), 32, 0}).flags(IBV_SEND_INLINE));
  text.assign(32, '-');
  b.receive();
  a.sent();
  b.received();
  CHECK(b.memory.text(0, 32) == pattern(32));
}

TEST_CASE_METHOD(Device, "a send carries an immediate", "[transfer]") {
  auto [a, b] = Pair(*this);
  b.receive();
  a.perform(Request(IBV_WR_SEND_WITH_IMM, {a.memory.put("data")}).immediate(0x01020304));
  const ibv_wc received = b.received();
  CHECK(received.opcode == IBV_WC_RECV);
  CHECK((received.wc_flags & IBV_WC_WITH_IMM) != 0);
  CHECK(ntohl(received.imm_data) == 0x01020304);
  CHECK(received.byte_len == 4);
}

TEST_CASE_METHOD(Device, "a write gathers, and uses no receive", "[transfer]") {
  auto [a, b] = Pair(*this);
  b.receive();
  Request write(IBV_WR_RDMA_WRITE, {a.memory.put(pattern(5000), 8), a.memory.put("end")});
  CHECK(a.perform(write.remote(b.memory, 3)).opcode == IBV_WC_RDMA_WRITE);
  CHECK(b.memory.text(2, 5005) == '\0' + pattern(5000) + "end" + '\0');
  CHECK(stays_empty(b.receive_cq));
}

TEST_CASE_METHOD(Device, "a write with an immediate uses a receive, not its buffer", "[transfer]") {
  auto [a, b] = Pair(*this);
  b.receive(b.memory.span(0, 1), 9);
  Request write(IBV_WR_RDMA_WRITE_WITH_IMM, {a.memory.put(pattern(3000))});
  CHECK(a.perform(write.remote(b.memory, 64).immediate(42)).opcode == IBV_WC_RDMA_WRITE);
  const ibv_wc received = b.received();
  CHECK(received.wr_id == 9);
  CHECK(received.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
  CHECK((received.wc_flags & IBV_WC_WITH_IMM) != 0);
  CHECK(ntohl(received.imm_data) == 42);
  CHECK(received.byte_len == 3000);
  CHECK(b.memory.text(64, 3000) == pattern(3000));
  CHECK(b.memory.word(0) == 0);
}

TEST_CASE_METHOD(Device, "a read scatters, and sees the write before it", "[transfer]") {
  auto [a, b] = Pair(*this);
  const std::string text = pattern(5000);
  a.post(Request(IBV_WR_RDMA_WRITE, {a.memory.put(text, 20'000)}).remote(b.memory).unsignaled());
  Request read(IBV_WR_RDMA_READ, {a.memory.span(8000, 10), a.memory.span(0, 4990)});
  const ibv_wc done = a.perform(read.remote(b.memory));
  CHECK(done.opcode == IBV_WC_RDMA_READ);
  CHECK(done.byte_len == 5000);
  CHECK(a.memory.text(8000, 10) + a.memory.text(0, 4990) == text);
}

TEST_CASE_METHOD(Device, "a fenced send waits for the read before it", "[transfer]") {
  auto [a, b] = Pair(*this);
  b.memory.put("there and back", 1000);
  b.receive(b.memory.span(0, 14));
  a.post(Request(IBV_WR_RDMA_READ, {a.memory.span(0, 14)}).remote(b.memory, 1000).unsignaled());
  a.perform(send_of(a.memory.span(0, 14)).flags(IBV_SEND_FENCE));
  b.received();
  CHECK(b.memory.text(0, 14) == "there and back");
}

TEST_CASE_METHOD(Device, "fetch-and-add returns the old value and wraps", "[transfer]") {
  auto [a, b] = Pair(*this);
  b.memory.word(1) = 0x0102030405060708;
  Request add(IBV_WR_ATOMIC_FETCH_AND_ADD, {a.memory.span(0, 8)});
  const ibv_wc done = a.perform(add.remote(b.memory, 8).operands(0xff));
  CHECK(done.opcode == IBV_WC_FETCH_ADD);
  CHECK(done.byte_len == 8);
  CHECK(a.memory.word(0) == 0x0102030405060708);
  CHECK(b.memory.word(1) == 0x0102030405060807);
  a.perform(add.operands(UINT64_MAX));
  CHECK(b.memory.word(1) == 0x0102030405060806);
}

TEST_CASE_METHOD(Device, "compare-and-swap swaps only on a match", "[transfer]") {
  auto [a, b] = Pair(*this);
  const uint64_t guess = GENERATE(10, 11);
  b.memory.word(0) = 10;
  Request swap(IBV_WR_ATOMIC_CMP_AND_SWP, {a.memory.span(0, 8)});
  CHECK(a.perform(swap.remote(b.memory).operands(guess, 99)).opcode == IBV_WC_COMP_SWAP);
  CHECK(a.memory.word(0) == 10);
  CHECK(b.memory.word(0) == (guess == 10 ? 99 : 10));
}

TEST_CASE_METHOD(Device, "unlimited RNR retries wait for a receive", "[transfer]") {
  auto [a, b] = Pair(*this);
  a.post(send_of(a.memory.put("patient")));
  CHECK(stays_empty(a.send_cq));
  b.receive();
  a.sent();
  b.received();
  CHECK(b.memory.text(0, 7) == "patient");
}

}  // namespace
}  // namespace weft::conformance
