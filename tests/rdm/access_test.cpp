// RMA by the link, and the operations that the target's CPU serves.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {

TEST_CASE("RMA moves its bytes, by the link or else by requests", "[rma]") {
  FakeNetwork network;
  network.limits.peer_serves_rma = GENERATE(false, true);
  network.pins = GENERATE(true, false);
  Buffer memory(kLarge);
  Pair pair(network);
  const Segment window = pair.b.share(network, memory);
  const Call& write = pair.a.access(pair.b, FI_RMA | FI_WRITE, pattern(kLarge), window);
  const Call& read = pair.a.access(pair.b, FI_RMA | FI_READ, Buffer(kLarge), window);
  pair.settle();
  CHECK((write.succeeded() && memory == pattern(kLarge)));
  CHECK((read.succeeded() && read.buffer == memory));
  CHECK(pair.packets.empty() == (network.pins && !network.limits.peer_serves_rma));
}

TEST_CASE("the CQ data of a write is reported once, after its bytes", "[rma]") {
  FakeNetwork network;
  network.limits.peer_serves_rma = GENERATE(false, true);
  Buffer memory(kLarge);
  Pair pair(network);
  pair.a.access(pair.b, FI_RMA | FI_WRITE | FI_REMOTE_CQ_DATA, pattern(kLarge),
                pair.b.share(network, memory));
  while (pair.b.without_context.empty()) {
    REQUIRE(network.step());
    pair.a.poll();
    pair.b.poll();
  }
  CHECK((memory == pattern(kLarge)));
  pair.settle();
  REQUIRE(pair.b.without_context.size() == 1);
  CHECK((pair.b.without_context[0].data == 42 && pair.b.without_context[0].len == kLarge));
}

TEST_CASE("a bad key fails its own operation with FI_EACCES", "[rma]") {
  FakeNetwork network;
  network.limits.peer_serves_rma = GENERATE(false, true);
  Buffer memory(kLarge);
  Pair pair(network);
  pair.connect();
  const Segment window = pair.b.share(network, memory);
  const Call& bad =
      pair.a.access(pair.b, FI_RMA | FI_WRITE, pattern(kLarge), {window.address, kLarge, 999});
  const Call& next = pair.a.access(pair.b, FI_RMA | FI_READ, Buffer(8), window);
  pair.settle();
  CHECK(bad.entry.err == FI_EACCES);
  CHECK(next.succeeded());
  CHECK((memory == Buffer(kLarge)));
}

TEST_CASE("more atomics than may wait for a reply are each carried out once", "[rma]") {
  FakeNetwork network;
  network.limits.send_credits = network.limits.receive_credits = 4 * kMostReplies;
  Buffer memory(8);
  Pair pair(network);
  const Segment window = pair.b.share(network, memory);
  const auto number = [](uint64_t value) {
    return Buffer(bytes_of(value).begin(), bytes_of(value).end());
  };
  std::vector<const Call*> sums;
  while (sums.size() < size_t{3} * kMostReplies)
    sums.push_back(&pair.a.access(pair.b, FI_ATOMIC | FI_READ, number(1), window));
  pair.settle();
  for (size_t i = 0; i < sums.size(); ++i)
    REQUIRE((sums[i]->succeeded() && sums[i]->buffer == number(i)));
}

TEST_CASE("a fence waits for all earlier operations", "[rma]") {
  FakeNetwork network;
  Pair pair(network);
  pair.a.send(pair.b, {.size = kLarge});
  const Call& fenced = pair.a.send(pair.b, {.tag = 1, .flags = FI_FENCE});
  pair.settle();
  CHECK_FALSE(fenced.ended);
  pair.b.receive(kLarge);
  pair.settle();
  CHECK(pair.packets == Ops{Op::kRts, Op::kFin, Op::kEager});
}

}  // namespace weft::rdm::test
