// What is particular to the shared-memory channel: peers that lie, and what many peers cost.

#include <poll.h>
#include <sys/resource.h>

#include <random>

#include "prov/shm/link.hpp"
#include "tests/rdm/channel_end.hpp"

namespace weft::rdm::test {
namespace {

using Kind = Event::Kind;
using shm::Record;

shm::Connection& connection_of(Link* link) { return static_cast<shm::Link*>(link)->connection(); }

// All that an end of a link writes.
std::span<std::byte> own_half(Link* link) {
  const shm::Connection& connection = connection_of(link);
  auto* first = reinterpret_cast<std::byte*>(&connection.own());
  return {first, reinterpret_cast<std::byte*>(&connection.stage_of(connection.own()) + 1)};
}

size_t resident_bytes(std::span<std::byte> memory) {
  const size_t page = getpagesize();
  std::vector<unsigned char> pages((memory.size() + page - 1) / page);
  REQUIRE(mincore(memory.data(), memory.size(), pages.data()) == 0);
  return page * std::ranges::count_if(pages, [](unsigned char state) { return (state & 1) != 0; });
}

bool try_send(Link* link, uint64_t tag, const Buffer& payload) {
  return link->inject(payload.data(), payload.size(), Header{}.first_word(), tag, 0);
}

// `liar` writes into the shared memory by hand.
struct Three {
  Three() {
    std::tie(from_liar, to_liar) = liar.connect(victim);
    from_honest = honest.connect(victim).first;
  }

  // In the victim's own mapping, as TSan does not know that two show the same memory.
  uint32_t served() const { return connection_of(to_liar).own().served; }

  void check_others_go_on() {
    honest.send(*from_honest, 77);
    const auto is_it = [](const ChannelEnd::Seen& event) { return event.header.tag == 77; };
    CHECK(weft::test::eventually(
        [&] { return victim.progress(), std::ranges::any_of(victim.seen, is_it); }));
  }

  Buffer memory = pattern(4096);
  std::unique_ptr<Medium> medium = open_shm_medium();
  ChannelEnd victim{*medium};
  ChannelEnd liar{*medium};
  ChannelEnd honest{*medium};
  Link* from_liar = nullptr;
  Link* to_liar = nullptr;
  Link* from_honest = nullptr;
};

struct Star {
  explicit Star(size_t count) {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    while (peers.size() < count) links.push_back(hub.connect(peers.emplace_back(*medium)).first);
  }

  size_t hub_bytes() const {
    size_t bytes = 0;
    for (Link* link : links) bytes += resident_bytes(own_half(link));
    return bytes;
  }

  std::unique_ptr<Medium> medium = open_shm_medium();
  ChannelEnd hub{*medium};
  std::deque<ChannelEnd> peers;
  std::vector<Link*> links;
};

}  // namespace

TEST_CASE("a malformed record breaks its own link alone", "[shm]") {
  const uint64_t size = GENERATE(3U, 23U, 2U << 20, UINT32_MAX);
  Three ends;
  shm::Connection& connection = connection_of(ends.from_liar);
  Record::mark_at(connection.ring_of(connection.own()).start) = Record::kFirstLap + size;
  connection.ring();
  const auto event = ends.victim.expect(Kind::kBroken);
  CHECK((event.link == ends.to_liar && event.status == Status::kProtocol));
  ends.check_others_go_on();
}

TEST_CASE("no packet reaches beyond its ring, whatever the peer writes", "[shm]") {
  std::mt19937_64 random(GENERATE(range(0, 20)));
  Three ends;
  shm::Connection& connection = connection_of(ends.from_liar);
  const shm::RingPlace ring = connection.ring_of(connection.own());
  const std::span lane(reinterpret_cast<uint32_t*>(&connection.own()), sizeof(shm::Lane) / 4);
  for (uint32_t& word : lane) word = static_cast<uint32_t>(random() >> random() % 64);
  connection.own().writing = 0;
  for (std::byte* line = ring.start; line != ring.end; line += kCacheLine) {
    const uint64_t size = sizeof(Header) + random() % ring.largest_payload;
    Record::mark_at(line) =
        Record::kFirstLap + (random() % 4 == 0 ? uint64_t{Record::kHelp} : size);
  }
  connection.ring();

  const shm::Connection& theirs = connection_of(ends.to_liar);
  const std::byte* const end = theirs.ring_of(theirs.peer()).end;
  REQUIRE(weft::test::eventually([&] {
    const Events events = ends.victim.channel().poll();
    for (const Event& event : events) {
      if (event.kind == Kind::kPacket) CHECK(event.packet.data() + event.packet.size() <= end);
    }
    if (events.count != 0) ends.victim.channel().release();
    return ends.to_liar->is_breaking();
  }));
  ends.check_others_go_on();
}

TEST_CASE("a sender helps only with what it has exposed", "[shm]") {
  const auto [offset, length, revoked] = GENERATE(table<ptrdiff_t, size_t, bool>(
      {{0, 1024, false}, {0, 1024, true}, {-1, 1024, false}, {1, 1024, false}, {0, 1025, false}}));
  Three ends;
  const std::span exposed(ends.memory.data() + 1024, 1024);
  Context& send = ends.victim.operation(FI_SEND, exposed);
  Exposure exposure;
  REQUIRE(ends.to_liar->expose(send, exposure) == Status::kOk);
  if (revoked) REQUIRE(ends.to_liar->try_revoke(send));

  Buffer loot(length);
  auto& link = *static_cast<shm::Link*>(ends.from_liar);
  shm::Lane& lane = link.connection().own();
  const Segment segment = exposure.segments.items[0];
  lane.extents[0] = {segment.address + offset, reinterpret_cast<uintptr_t>(loot.data()), length,
                     segment.key};
  lane.piece_size = length;
  lane.ticket = shm::Ticket{0, 1};
  link.outbox().send_control(*link.outbox().make_room(Record::kHelp), Record::kHelp);
  REQUIRE(weft::test::eventually([&] { return ends.victim.progress(), lane.helped != 0; }));
  const bool allowed = offset == 0 && length == exposed.size() && !revoked;
  CHECK((loot == (allowed ? Buffer(exposed.begin(), exposed.end()) : Buffer(length))));
}

TEST_CASE("a target checks each staged piece against its own keys", "[shm]") {
  const int flaw = GENERATE(range(0, 5));
  Three ends;
  const Buffer before = ends.memory;
  shm::Stage::Piece piece{ends.medium->share(std::span(ends.memory).first(1024)), 0, 1};
  if (flaw == 1) piece.target.key ^= 1;
  if (flaw == 2) ++piece.target.address;
  if (flaw == 3) ++piece.target.length;
  if (flaw == 4) piece.offset = shm::Stage::kBytes - 1023;
  shm::Connection& connection = connection_of(ends.from_liar);
  connection.stage_of(connection.own()).pieces[0] = piece;
  connection.own().staged = 1;
  connection.kick();
  REQUIRE(weft::test::eventually([&] { return ends.served() == 1; }));
  CHECK((ends.memory == before) == (flaw != 0));
}

TEST_CASE("a peer that rewrites the shared key table gains nothing by it", "[shm]") {
  Three ends;
  const Buffer before = ends.memory;
  Segment target = ends.medium->share(std::span(ends.memory).first(1024));
  struct Forger : shm::Keys {
    using Keys::entry_of;
  };
  shm::Connection& connection = connection_of(ends.from_liar);
  (connection.peer_keys()->*&Forger::entry_of)(target.key).length = target.length = 2048;
  connection.stage_of(connection.own()).pieces[0] = {target, 0, 1};
  connection.own().staged = 1;
  connection.kick();
  REQUIRE(weft::test::eventually([&] { return ends.served() == 1; }));
  CHECK((ends.memory == before));
}

TEST_CASE("a send does not complete unless the peer's end is open", "[shm]") {
  const bool opens = GENERATE(false, true);
  Three ends;
  shm::Connection& theirs = connection_of(ends.to_liar);
  theirs.own().state = opens ? shm::Lane::kAbsent : shm::Lane::kClosed;
  ends.liar.send(*ends.from_liar, 1, {}, &ends.liar.operation(FI_SEND));
  ends.liar.progress();
  CHECK(ends.liar.seen.empty());
  if (opens) theirs.own().state = shm::Lane::kOpen, theirs.ring();
  if (!opens) ends.from_liar->close();
  CHECK(ends.liar.expect(Kind::kCompleted).status == (opens ? Status::kOk : Status::kCanceled));
}

TEST_CASE("a reader does not sleep while its spill has packets", "[shm]") {
  const uint64_t taken = GENERATE(range(30, 35));
  Star star(1);
  ChannelEnd& reader = star.peers[0];
  for (uint64_t tag = 0; tag < 40; ++tag) star.hub.send(*star.links[0], tag, pattern(8000));
  while (reader.seen.size() < taken) reader.poll();
  std::vector<pollfd> sources;
  for (const int descriptor : reader.descriptors()) sources.push_back({descriptor, POLLIN});
  while (reader.seen.size() < 40) {
    const size_t before = reader.seen.size();
    reader.arm();
    if (reader.seen.size() == before) REQUIRE(poll(sources.data(), sources.size(), 0) > 0);
  }
}

TEST_CASE("a peer that does not read takes its credits' worth, and the memory comes back",
          "[shm]") {
  Star star(1);
  Link* link = star.links[0];
  const LinkLimits& limits = link->limits();
  for (uint64_t round = 0, tag = 0; round < 3; ++round) {
    for (uint64_t i = 0; i < limits.send_credits; ++i)
      star.hub.send(*link, tag + i, pattern(limits.eager_size, tag + i));
    CHECK(star.hub_bytes() > limits.send_credits * limits.eager_size);
    for (uint64_t i = 0; i < limits.send_credits; ++i, ++tag) {
      const auto event = star.peers[0].expect(Kind::kPacket);
      REQUIRE((event.header.tag == tag && event.payload == pattern(limits.eager_size, tag)));
    }
  }
  CHECK(weft::test::eventually([&] {
    for (int i = 0; i < 1000; ++i) star.hub.poll();
    return star.hub_bytes() <= shm::Half::kLeastLarge;
  }));
}

TEST_CASE("with 255 busy peers, an endpoint's rings stay within 4 MiB", "[shm]") {
  Star star(255);
  const Buffer payload = pattern(star.links[0]->limits().eager_size);
  for (int round = 0; round < 2; ++round) {
    for (Link* link : star.links) {
      for (int tries = 0; tries < 200; ++tries) try_send(link, 0, payload);
    }
    CHECK(star.hub_bytes() > 3 << 20);
    CHECK(star.hub_bytes() <= 4 << 20);
    for (ChannelEnd& peer : star.peers) peer.expect(Kind::kPacket), peer.seen.clear();
  }
}

// Each page that is touched after it has been dropped from the page tables is a fault.
TEST_CASE("empty polls do not look at idle peers", "[shm]") {
  Star star(255);
  const auto faults_in_polls = [&](int polls) {
    for (Link* link : star.links) {
      shm::Lane* lane = &connection_of(link).peer();
      REQUIRE(madvise(lane, getpagesize(), MADV_DONTNEED) == 0);
    }
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_THREAD, &before);
    for (int i = 0; i < polls; ++i) star.hub.channel().poll();
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  // One link is visited in so many polls, in case its ring has been missed.
  CHECK(faults_in_polls(100'000) >= 255);
  CHECK(faults_in_polls(1000) < 30);
}

}  // namespace weft::rdm::test
