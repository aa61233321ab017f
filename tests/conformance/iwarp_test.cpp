// The rules of iWARP. Run [iwarp] on siw0, or with SOFTVERBS_PROFILE=iwarp.

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

Request read_of(const Endpoint& by, const Endpoint& from, uint32_t length) {
  return Request(IBV_WR_RDMA_READ, {by.memory.span(0, length)}).remote(from.memory);
}

TEST_CASE_METHOD(Device, "a send that finds no receive ends the connection", "[.iwarp]") {
  const auto [a, b] = Pair(*this, {.rnr_retry = 7});
  a.receive(1);
  a.post(send_of(a.memory.span(0, 8)));
  CHECK(stays_empty(b.receive_cq));
  CHECK(b.fails());
  CHECK(a.received(IBV_WC_WR_FLUSH_ERR).wr_id == 1);
  CHECK(a.fails());
}

TEST_CASE_METHOD(Device, "a send completes without being delivered", "[.iwarp]") {
  auto [a, b] = Pair(*this);
  a.perform(send_of(a.memory.put("lost")));
  CHECK(stays_empty(b.receive_cq));
  CHECK(b.memory.untouched());
}

TEST_CASE_METHOD(Device, "so does a write with a bad key", "[.iwarp]") {
  auto [a, b] = Pair(*this);
  a.perform(Request(IBV_WR_RDMA_WRITE, {a.memory.put("lost")}).remote(b.memory, Memory::kSize));
  CHECK(b.fails());
}

TEST_CASE_METHOD(Device, "a read with a bad key is only flushed", "[.iwarp]") {
  const auto [a, b] = Pair(*this);
  a.perform(read_of(a, b, 8).remote(b.memory, Memory::kSize), IBV_WC_WR_FLUSH_ERR);
}

TEST_CASE_METHOD(Device, "immediates and atomics are refused", "[.iwarp]") {
  CHECK(limits().atomic_cap == IBV_ATOMIC_NONE);
  const auto [a, b] = Pair(*this);
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
                                     IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    CAPTURE(opcode);
    CHECK(Request(opcode, {a.memory.span(0, 8)}).remote(b.memory).post_to(a.qp()) != 0);
  }
  CHECK(a.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Device, "a receive needs an element, and a read takes one", "[.iwarp]") {
  const auto [a, b] = Pair(*this);
  CHECK(b.try_receive({}) != 0);
  CHECK(limits().max_sge_rd == 1);
}

TEST_CASE_METHOD(Device, "a read cannot be fenced", "[.iwarp]") {
  const auto [a, b] = Pair(*this);
  CHECK(read_of(a, b, 8).flags(IBV_SEND_FENCE).post_to(a.qp()) != 0);
}

TEST_CASE_METHOD(Device, "a read's sink needs remote write access", "[.iwarp]") {
  const Memory local_only(pd(), IBV_ACCESS_LOCAL_WRITE);
  auto [a, b] = Pair(*this);
  b.memory.put("contents");
  a.perform(read_of(a, b, 8));
  CHECK(a.memory.text(0, 8) == "contents");
  a.perform(Request(IBV_WR_RDMA_READ, {local_only.span(0, 8)}).remote(b.memory),
            expected(kReadIntoLocalOnly));
  CHECK(local_only.untouched() == (expected(kReadIntoLocalOnly) != IBV_WC_SUCCESS));
}

// These two are Soft-iWARP's own faults. They are races there, and certain under the profile.
TEST_CASE_METHOD(Device, "a send's completion overtakes that of a read", "[.iwarp]") {
  const Pair pair(*this);
  CHECK(eventually([&] {
    pair.b.receive();
    pair.a.post(read_of(pair.a, pair.b, Memory::kSize).id(1));
    pair.a.post(send_of(pair.a.memory.span(0, 8)).id(2));
    const uint64_t first = pair.a.sent().wr_id;
    pair.a.sent();
    pair.b.received();
    return first == 2;
  }));
}

TEST_CASE_METHOD(Device, "a read of no bytes can end the connection", "[.iwarp]") {
  const Pair pair(*this);
  CHECK(eventually([&] {
    pair.a.post(read_of(pair.a, pair.b, Memory::kSize).unsignaled());
    pair.a.post(read_of(pair.a, pair.b, 0));
    const std::optional<ibv_wc> completion = next_completion(pair.a.send_cq.get());
    return completion && completion->status != IBV_WC_SUCCESS;
  }));
}

// Each takes a page, and the library takes the offset of the 145th for the sign of a failure.
TEST_CASE_METHOD(Device, "Soft-iWARP cannot create one of its first queues", "[.siw]") {
  std::vector<Owned<ibv_cq>> queues;
  while (queues.size() < 200 && (queues.empty() || queues.back()))
    queues.emplace_back(ibv_create_cq(context(), 1, nullptr, nullptr, 0), ibv_destroy_cq);
  CHECK(queues.size() == 145);
}

}  // namespace
}  // namespace weft::conformance
