// Large transfers over a main link and its side links.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {
namespace {

constexpr size_t kSize = 16384;

struct StripedNetwork {
  explicit StripedNetwork(size_t sides = 3) {
    network.limits.least_stripe = 1024;
    network.side_links = sides;
  }
  FakeNetwork network;
};

// The first large transfer only asks for the side links.
struct Striped : StripedNetwork {
  explicit Striped(size_t sides = 3, uint16_t side_speed = 1, uint16_t main_speed = 1)
      : StripedNetwork(sides) {
    network.side_speed = side_speed;
    network.limits.speed = main_speed;
    pair.connect();
    CHECK(delivers(kSize));
    CHECK(network.bytes_on_sides == 0);
    network.bytes_on_mains = 0;
  }
  bool delivers(size_t size, size_t room = kSize) {
    const Call& receive = pair.b.receive(room);
    const Call& send = pair.a.send(pair.b, {.size = size});
    pair.settle();
    return send.succeeded() && receive.received(std::min(size, room), 1);
  }

  Buffer memory = Buffer(kSize);
  Pair pair{network};
  Segment window = pair.b.share(network, memory);
};

TEST_CASE("no side link is made for transfers that would not gain from one") {
  StripedNetwork bed;
  Pair pair(bed.network);
  pair.connect();
  pair.b.receive(2047);
  pair.a.send(pair.b, {.size = 2047});
  pair.settle();
  CHECK(bed.network.open_links() == 2);
}

TEST_CASE("a large message is cut by the speeds of the links") {
  using Row = std::tuple<size_t, uint16_t, uint16_t, size_t>;
  const auto [sides, side_speed, main_speed, on_main] =
      GENERATE(values<Row>({{1, 1, 1, kSize / 2},
                            {3, 1, 1, kSize / 4},
                            {1, 3, 1, kSize / 4},
                            {1, 1, 7, kSize / 8 * 7}}));
  Striped bed(sides, side_speed, main_speed);
  CHECK(bed.delivers(kSize));
  CHECK(bed.network.bytes_on_mains == on_main);
  CHECK(bed.network.bytes_on_sides == kSize - on_main);
  CHECK(bed.network.open_keys() == 1);
}

TEST_CASE("a link goes without if its share would be too small") {
  Striped bed;
  CHECK(bed.delivers(3072));
  CHECK(bed.network.bytes_on_mains == 1024);
  Striped lopsided(1, 1, 100);
  CHECK(lopsided.delivers(kSize));
  CHECK(lopsided.network.bytes_on_sides == 0);
}

TEST_CASE("a striped message is truncated like any other") {
  Striped bed;
  const size_t room = GENERATE(100, kSize / 4 + 1, kSize / 2 + 1000, kSize - 1);
  const Call& receive = bed.pair.b.receive(room);
  const Call& send = bed.pair.a.send(bed.pair.b, {.size = kSize});
  bed.pair.settle();
  CHECK((send.succeeded() && receive.entry.err == FI_ETRUNC && receive.received(room, 1)));
  CHECK(bed.network.bytes_on_mains + bed.network.bytes_on_sides == room);
}

TEST_CASE("a striped send ends only when every key of it is dead") {
  Striped bed;
  bed.network.revocation = FakeNetwork::Revocation::kAsWork;
  bed.pair.b.receive(kSize);
  const Call& send = bed.pair.a.send(bed.pair.b, {.size = kSize});
  CHECK(bed.network.open_keys() == 5);
  for (int turns = 0; !send.ended && turns < 1000; ++turns)
    bed.pair.a.poll(), bed.pair.b.poll(), bed.network.step(turns);
  CHECK((send.succeeded() && bed.network.open_keys() == 1));
}

TEST_CASE("RMA is striped with no call of the target's, and its last byte lands last") {
  Striped bed;
  const Buffer data = pattern(kSize, 7);
  uint64_t last_end = 0;
  bed.network.on_write = [&](const Segment& written) {
    last_end = written.address + written.length;
  };
  const Call& write = bed.pair.a.access(bed.pair.b, FI_RMA | FI_WRITE, data, bed.window);
  const Call& read = bed.pair.a.access(bed.pair.b, FI_RMA | FI_READ, Buffer(kSize), bed.window);
  settle(bed.network, {&bed.pair.a});
  CHECK((write.succeeded() && read.succeeded() && bed.memory == data && read.buffer == data));
  CHECK(last_end == bed.window.address + kSize);
  CHECK(bed.network.bytes_on_sides > 2 * kSize * 7 / 10);
  CHECK(bed.network.bytes_on_mains + bed.network.bytes_on_sides == 2 * kSize);
}

TEST_CASE("neither CQ data nor a later message overtakes a striped write") {
  Striped bed;
  const Buffer data = pattern(kSize, 7);
  const Call& receive = bed.pair.b.receive(8);
  bed.pair.a.access(bed.pair.b, FI_RMA | FI_WRITE | FI_REMOTE_CQ_DATA, data, bed.window);
  bed.pair.a.send(bed.pair.b);
  for (int turns = 0; !receive.ended && bed.pair.b.without_context.empty() && turns < 1000; ++turns)
    bed.pair.a.poll(), bed.network.step(), bed.pair.b.poll();
  CHECK((bed.memory == data && bed.pair.b.without_context.size() == 1));
}

TEST_CASE("a striped write with a bad key fails alone") {
  Striped bed;
  Segment bad = bed.window;
  bad.key += 1000;
  const Call& write = bed.pair.a.access(bed.pair.b, FI_RMA | FI_WRITE, pattern(kSize, 7), bad);
  CHECK(bed.delivers(kSize));
  CHECK((write.entry.err == FI_EACCES && bed.memory == Buffer(kSize)));
}

TEST_CASE("a side link that breaks amid a message leaves the main link alone, and is made again") {
  const size_t steps = GENERATE(range(0, 12));
  const size_t end = GENERATE(0, 1);
  Striped bed(1);
  const Call& receive = bed.pair.b.receive(kSize);
  const Call& send = bed.pair.a.send(bed.pair.b, {.size = kSize});
  for (size_t i = 0; i < steps; ++i) bed.network.step(i), bed.pair.b.poll();
  REQUIRE(bed.network.break_side_link(end, false));
  bed.pair.settle();
  CHECK((send.succeeded() && receive.received(kSize, 1)));
  CHECK(bed.pair.a.counters().reconnections == 0);
  CHECK(bed.delivers(kSize));
  bed.network.bytes_on_sides = 0;
  CHECK((bed.delivers(kSize) && bed.network.bytes_on_sides == kSize / 2));
}

}  // namespace
}  // namespace weft::rdm::test
