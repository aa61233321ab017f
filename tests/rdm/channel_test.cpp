// The contract of prov/rdm/channel.hpp, over every kind of channel. Add a new kind to
// open_medium().

#include <poll.h>

#include "tests/rdm/channel_end.hpp"
#include "tests/rdm/fake_network.hpp"

namespace weft::rdm::test {
namespace {

using Kind = Event::Kind;
using weft::test::eventually;

constexpr size_t kBeyondEager = 100'000;

// Runs the calling case once for each.
std::unique_ptr<Medium> open_medium() {
  const std::string name = GENERATE("fake", "fake that refuses", "verbs", "shm");
  UNSCOPED_INFO("the channel is " << name);
  if (name == "verbs") return open_verbs_medium();
  if (name == "shm") return open_shm_medium();
  auto network = std::make_unique<FakeNetwork>();
  if (name != "fake") {
    network->refusals = 5;
    network->revocation = FakeNetwork::Revocation::kAsWork;
  }
  return network;
}

struct TwoEnds {
  Buffer shared = pattern(kBeyondEager, 9);
  std::unique_ptr<Medium> medium = open_medium();
  ChannelEnd a{*medium};
  ChannelEnd b{*medium};
};

struct Linked : TwoEnds {
  Linked() { std::tie(to_b, to_a) = a.connect(b); }

  // Each of these gives the status with which the operation came back to `a`.
  Status outcome_of(const Context& operation) {
    const auto is_it = [&](const ChannelEnd::Seen& event) { return event.operation == &operation; };
    REQUIRE(
        eventually([&] { return b.progress(), a.progress(), std::ranges::any_of(a.seen, is_it); }));
    REQUIRE(std::erase_if(a.seen, is_it) == 1);
    return operation.status;
  }
  Context& start_read(Buffer& into, const Segment& from, uint64_t flags = FI_READ) {
    Context& read = a.operation(flags, into, from);
    REQUIRE(to_b->pin(read));
    REQUIRE(a.retry([&] { return to_b->read(read); }) == Status::kOk);
    return read;
  }
  // Waits for the break, and closes the link.
  void close_broken() {
    const auto is_break = [](const ChannelEnd::Seen& event) { return event.kind == Kind::kBroken; };
    REQUIRE(eventually(
        [&] { return b.progress(), a.progress(), std::ranges::any_of(a.seen, is_break); }));
    to_b->close();
    a.progress();
    REQUIRE(a.seen.back().kind == Kind::kClosed);
  }
  // Closes the link at both ends, and forgets their events.
  void close_both() {
    to_b->close();
    to_a->close();
    for (ChannelEnd* end : {&a, &b}) end->progress(), end->seen.clear();
  }

  Link* to_b = nullptr;
  Link* to_a = nullptr;
};

}  // namespace

TEST_CASE("both ends hear of a new link, and agree on its limits", "[channel]") {
  TwoEnds ends;
  REQUIRE(ends.a.channel().connect(ends.b.name()) == Status::kOk);
  const auto ours = ends.a.expect(Kind::kConnected, &ends.b);
  const auto theirs = ends.b.expect(Kind::kConnected);
  CHECK((ours.peer == ends.b.name() && theirs.peer == ends.a.name()));
  const LinkLimits& limits = ours.link->limits();
  CHECK(limits.eager_size >= kLeastEagerSize);
  CHECK(limits.eager_size == theirs.link->limits().eager_size);
  CHECK(limits.inject_bound <= limits.eager_size + 1);
  CHECK(limits.send_credits >= kLeastCredits);
  CHECK(limits.send_credits == theirs.link->limits().receive_credits);
  CHECK_FALSE(ours.link->is_breaking());
}

TEST_CASE("an address where nobody listens is unreachable", "[channel]") {
  TwoEnds ends;
  const PeerName nobody = ChannelEnd(*ends.medium).name();
  const Status at_once = ends.a.channel().connect(nobody);
  if (at_once == Status::kHostUnreachable) return;
  REQUIRE(at_once == Status::kOk);
  const auto event = ends.a.expect(Kind::kUnreachable);
  CHECK((event.peer == nobody && event.status != Status::kOk));
}

TEST_CASE("two ends that connect to each other get one link", "[channel]") {
  TwoEnds ends;
  REQUIRE(ends.a.channel().connect(ends.b.name()) == Status::kOk);
  REQUIRE(ends.b.channel().connect(ends.a.name()) == Status::kOk);
  Link* to_b = ends.a.expect(Kind::kConnected, &ends.b).link;
  Link* to_a = ends.b.expect(Kind::kConnected, &ends.a).link;
  ends.a.send(*to_b, 1);
  ends.b.send(*to_a, 2);
  CHECK(ends.b.expect(Kind::kPacket, &ends.a).link == to_a);
  CHECK(ends.a.expect(Kind::kPacket, &ends.b).link == to_b);
}

TEST_CASE("a kFollows waits for what has arrived on the peer's other links", "[channel]") {
  constexpr uint64_t kEach = 20;
  TwoEnds ends;
  std::array<Link*, 3> links{};
  // Links that are far apart may have different completion queues.
  for (size_t i = 0; i < 15; ++i) links[i / 5] = ends.a.connect(ends.b).first;
  if (GENERATE(false, true)) std::ranges::reverse(links);
  uint64_t sent = 0;
  for (Link* link : links) {
    const Header follows{.op = Op::kFollows, .tag = sent, .data = sent};
    if (sent++ != 0) REQUIRE(ends.a.retry([&] { return link->send({follows}); }) == Status::kOk);
    for (uint64_t i = 0; i < kEach; ++i) ends.a.send(*link, sent++);
    REQUIRE(ends.a.retry([&] { return link->drain(); }) == Status::kOk);
  }
  for (uint64_t tag = 1; tag < sent; ++tag) REQUIRE(ends.b.expect(Kind::kPacket).header.tag == tag);
}

TEST_CASE("a kConnected comes alone, and again if it was not released", "[channel]") {
  TwoEnds ends;
  REQUIRE(ends.a.channel().connect(ends.b.name()) == Status::kOk);
  ends.a.send(*ends.a.expect(Kind::kConnected).link, 1);
  Events events;
  REQUIRE(eventually([&] { return (events = ends.b.channel().poll()).count != 0; }));
  REQUIRE((events.count == 1 && events.first->kind == Kind::kConnected));
  const Link* link = events.first->link;
  CHECK(ends.b.expect(Kind::kConnected).link == link);
  CHECK(ends.b.expect(Kind::kPacket, &ends.a).header.tag == 1);
}

TEST_CASE("early packets go first, with no poll by their sender", "[channel]") {
  TwoEnds ends;
  auto* fake = dynamic_cast<FakeNetwork*>(ends.medium.get());
  if (fake != nullptr) fake->delayed = true;
  REQUIRE(ends.a.channel().connect(ends.b.name()) == Status::kOk);
  uint64_t taken = 0;
  for (Buffer packet(sizeof(Header)); taken < 3; ++taken) {
    Header{.tag = taken}.write_to(packet.data());
    if (!ends.a.channel().send_early(ends.b.name(), packet)) break;
  }
  if (fake != nullptr) fake->delayed = false, fake->run();
  if (taken != 0) ends.b.expect(Kind::kConnected);
  for (uint64_t tag = 0; tag < taken; ++tag) CHECK(ends.b.expect(Kind::kPacket).header.tag == tag);
  CHECK(ends.a.expect(Kind::kConnected).sent_early == taken);
}

TEST_CASE("packets of every size arrive whole and in order", "[channel]") {
  Linked ends;
  const LinkLimits& limits = ends.to_b->limits();
  const auto size_of = [&](uint64_t i) {
    return i < 300 ? i % (limits.eager_size + 1) : limits.eager_size;
  };
  constexpr uint64_t kRound = 16;
  for (uint64_t first = 0; first < 320; first += kRound) {
    for (uint64_t i = first; i < first + kRound; ++i) {
      const Buffer payload = pattern(size_of(i), i);
      const Header header{Op::kData, 3, 4, 5, i, 6};
      const size_t cut = payload.size() / 3;
      const std::array parts{make_iov(payload.data(), cut),
                             make_iov(payload.data() + cut, payload.size() - cut)};
      const bool injected =
          i % 2 == 0 && payload.size() < limits.inject_bound &&
          ends.to_b->inject(payload.data(), payload.size(), header.first_word(), i, 6);
      if (injected) continue;
      REQUIRE(ends.a.retry([&] {
        return ends.to_b->send({header, parts, payload.size()});
      }) == Status::kOk);
    }
    for (uint64_t i = first; i < first + kRound; ++i) {
      const auto event = ends.b.expect(Kind::kPacket, &ends.a);
      const Header& got = event.header;
      REQUIRE((got.op == Op::kData && got.flags == 3 && got.credits == 4 && got.id == 5 &&
               got.data == 6));
      REQUIRE(got.tag == i);
      REQUIRE((event.payload == pattern(size_of(i), i)));
    }
  }
}

TEST_CASE("operations come back once and in order, also from a batch", "[channel]") {
  Linked ends;
  std::vector<Context*> sent;
  ends.to_b->begin_batch();
  while (sent.size() < 20) {
    Context& send = ends.a.operation(FI_SEND);
    const Status status = ends.to_b->send({.header = {.tag = sent.size()}, .completes = &send});
    REQUIRE((status == Status::kOk || status == Status::kAgain));
    if (status == Status::kOk) sent.push_back(&send);
  }
  REQUIRE(ends.to_b->end_batch() == Status::kOk);
  for (size_t i = 0; i < sent.size(); ++i) {
    const auto event = ends.a.expect(Kind::kCompleted, &ends.b);
    CHECK((event.operation == sent[i] && event.status == Status::kOk));
    CHECK(ends.b.expect(Kind::kPacket).header.tag == i);
  }
  CHECK(ends.to_b->pending().empty());
  CHECK(ends.a.seen.empty());
}

TEST_CASE("an exposed buffer can be read until it is revoked", "[channel]") {
  Buffer message = pattern(kBeyondEager);
  Buffer copy(message.size());
  Linked ends;
  Context& send = ends.b.operation(FI_SEND, message);
  Exposure exposure;
  REQUIRE(ends.b.retry([&] { return ends.to_a->expose(send, exposure); }) == Status::kOk);
  REQUIRE((send.status == Status::kOk && exposure.readable && exposure.segments.count == 1));
  REQUIRE(ends.to_a->send({}) == Status::kOk);
  ends.a.expect(Kind::kPacket, &ends.b);
  const Segment segment = exposure.segments.items[0];
  REQUIRE(ends.outcome_of(ends.start_read(copy, segment, FI_RECV)) == Status::kOk);
  CHECK((copy == message));

  if (!ends.to_a->try_revoke(send)) {
    REQUIRE(ends.b.retry([&] { return ends.to_a->revoke(send); }) == Status::kOk);
    REQUIRE(ends.b.expect(Kind::kCompleted).operation == &send);
  }
  // Where the CPU reads, it is the protocol that does not ask for a send that has ended.
  if (!ends.medium->has_links_that_break()) return;
  const Context& late = ends.start_read(copy, segment, FI_RECV);
  ends.close_broken();
  CHECK(ends.outcome_of(late) != Status::kOk);
}

TEST_CASE("a write is in memory before a later packet, or a confirmation", "[channel]") {
  const size_t size = GENERATE(size_t{8}, size_t{kLeastEagerSize}, kBeyondEager);
  const bool confirms = GENERATE(false, true);
  Buffer data = pattern(size);
  Buffer copy(size);
  Linked ends;
  const Segment target = ends.medium->share(ends.shared);
  Context& write = ends.a.operation(FI_WRITE, data, target);
  REQUIRE(ends.to_b->pin(write));
  REQUIRE(ends.a.retry([&] { return ends.to_b->write(write, !confirms); }) == Status::kOk);
  if (confirms) {
    REQUIRE(ends.a.retry([&] { return ends.to_b->confirm(write); }) == Status::kOk);
  } else {
    ends.a.send(*ends.to_b, 1);
    ends.b.expect(Kind::kPacket, &ends.a);
  }
  REQUIRE(ends.outcome_of(write) == Status::kOk);
  CHECK(std::equal(data.begin(), data.end(), ends.shared.begin()));
  REQUIRE(ends.outcome_of(ends.start_read(copy, target)) == Status::kOk);
  CHECK((copy == data));
}

TEST_CASE("a bad key is the fault of its own operation", "[channel]") {
  Buffer copy(8);
  Linked ends;
  Segment target = ends.medium->share(ends.shared);
  const Context& good = ends.start_read(copy, target);
  target.key ^= 0x5500'0000'5500;
  const Context& bad = ends.start_read(copy, target);
  const uint64_t bad_work = ends.to_b->work_count();
  Context& later = ends.a.operation(FI_SEND);
  const bool taken = ends.to_b->send({.completes = &later}) == Status::kOk;
  if (!ends.medium->has_links_that_break()) {
    CHECK(ends.outcome_of(good) == Status::kOk);
    CHECK(ends.outcome_of(bad) == Status::kNoAccess);
    CHECK(ends.outcome_of(later) == Status::kOk);
    return;
  }
  const bool is_hidden = ends.to_b->limits().hides_faults;
  ends.close_broken();
  const Outcome outcome = ends.a.seen.back().outcome;
  CHECK(outcome.faulty == (is_hidden ? UINT64_MAX : bad_work));
  CHECK(outcome.fault == (is_hidden ? Status::kOk : Status::kNoAccess));
  CHECK(outcome.done == bad_work - 1);
  CHECK(ends.outcome_of(good) == Status::kOk);
  CHECK(ends.outcome_of(bad) == Status::kCanceled);
  if (taken) CHECK(ends.outcome_of(later) == Status::kCanceled);
}

TEST_CASE("closing reports what had arrived, gives back every operation, and ends", "[channel]") {
  Linked ends;
  for (uint64_t tag = 0; tag < 20; ++tag) ends.b.send(*ends.to_a, tag);
  Buffer nothing;
  Context& confirmation = ends.b.operation(FI_WRITE, nothing, {});
  REQUIRE(ends.b.retry([&] { return ends.to_a->confirm(confirmation); }) == Status::kOk);
  ends.b.expect(Kind::kCompleted);
  if (auto* fake = dynamic_cast<FakeNetwork*>(ends.medium.get())) fake->delayed = true;
  for (int i = 0; i < 5; ++i) ends.a.send(*ends.to_b, 0, {}, &ends.a.operation(FI_SEND));
  ends.to_b->close();
  ends.a.progress();

  const auto count = [&](Kind kind) {
    return std::ranges::count(ends.a.seen, kind, &ChannelEnd::Seen::kind);
  };
  CHECK(count(Kind::kPacket) == 20);
  CHECK(count(Kind::kCompleted) == 5);
  CHECK(ends.a.seen.back().kind == Kind::kClosed);
  for (const auto& event : ends.a.seen) {
    if (event.kind == Kind::kCompleted)
      CHECK((event.status == Status::kOk || event.status == Status::kCanceled));
  }
}

TEST_CASE("a link breaks when its peer goes, and a new one can follow", "[channel]") {
  Linked ends;
  ends.to_a->close();
  ends.b.progress();
  ends.b.channel().forget(ends.a.name(), ends.b.association);
  ends.close_broken();
  ends.a.seen.clear();
  ends.b.seen.clear();
  const auto [to_b, to_a] = ends.a.connect(ends.b);
  ends.a.send(*to_b, 7);
  const auto event = ends.b.expect(Kind::kPacket, &ends.a);
  CHECK((event.link == to_a && event.header.tag == 7));
}

TEST_CASE("a drained link loses nothing when it closes", "[channel]") {
  Linked ends;
  const uint64_t before = ends.to_b->work_count();
  for (uint64_t tag = 0; tag < 10; ++tag) ends.a.send(*ends.to_b, tag, pattern(200));
  CHECK(ends.to_b->work_count() > before);
  REQUIRE(ends.to_b->keep_alive(true) == Status::kAgain);
  REQUIRE(ends.a.retry([&] { return ends.to_b->drain(); }) == Status::kOk);
  CHECK(ends.to_b->keep_alive(false) == Status::kOk);
  ends.to_b->close();
  ends.a.progress();
  CHECK(ends.a.seen.back().unconfirmed.empty());
  ends.to_a->close();
  ends.b.progress();
  CHECK(std::ranges::count(ends.b.seen, Kind::kPacket, &ChannelEnd::Seen::kind) == 10);
}

TEST_CASE("a closed link gives back every packet from the first that may be missing", "[channel]") {
  Linked ends;
  if (auto* fake = dynamic_cast<FakeNetwork*>(ends.medium.get())) fake->delayed = true;
  const bool peer_closes_first = !ends.medium->has_links_that_break() && GENERATE(false, true);
  if (peer_closes_first) ends.to_a->close(), ends.b.progress();
  const std::vector<size_t> sizes{0, 8, 33, ends.to_b->limits().eager_size, 200, 8, 8};
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Buffer payload = pattern(sizes[i], i);
    const bool injected = sizes[i] < ends.to_b->limits().inject_bound &&
                          ends.to_b->inject(payload.data(), sizes[i], Header{}.first_word(), i, 0);
    if (!injected) ends.a.send(*ends.to_b, i, payload);
  }
  ends.to_b->close();
  ends.a.progress();
  if (!peer_closes_first) ends.to_a->close(), ends.b.progress();
  const Packets& packets = ends.a.seen.back().unconfirmed;
  const size_t arrived = std::ranges::count(ends.b.seen, Kind::kPacket, &ChannelEnd::Seen::kind);
  REQUIRE((packets.size() <= sizes.size() && packets.size() + arrived >= sizes.size()));
  REQUIRE(packets.empty() == (!ends.medium->has_links_that_break() && !peer_closes_first));
  for (size_t i = sizes.size() - packets.size(); const Buffer& packet : packets) {
    CHECK(Header::of(packet).tag == i);
    CHECK((Buffer(packet.begin() + sizeof(Header), packet.end()) == pattern(sizes[i], i)));
    ++i;
  }
}

TEST_CASE("an association gets one new link, whichever sides ask for it", "[channel]") {
  Linked ends;
  if (!ends.medium->has_links_that_break()) return;
  const AssociationId ours = ends.a.association;
  const AssociationId theirs = ends.b.association;
  for (const int askers : {1, 2, 3, 3, 3}) {
    ends.close_both();
    if ((askers & 1) != 0) ends.a.channel().reconnect(ends.b.name(), ours, {});
    if ((askers & 2) != 0) ends.b.channel().reconnect(ends.a.name(), theirs, {});
    const auto at_a = ends.a.expect(Kind::kConnected);
    const auto at_b = ends.b.expect(Kind::kConnected);
    REQUIRE(
        (at_a.resumes && at_a.association == ours && at_b.resumes && at_b.association == theirs));
    std::tie(ends.to_b, ends.to_a) = std::pair(at_a.link, at_b.link);
    ends.a.send(*ends.to_b, 1);
    CHECK(ends.b.expect(Kind::kPacket, &ends.a).link == ends.to_a);
  }
}

TEST_CASE("a reconnection tells a peer that is gone from one that has forgotten", "[channel]") {
  Linked ends;
  PeerName peer = ends.b.name();
  const bool gone = GENERATE(false, true);
  ends.close_both();
  if (gone) {
    ChannelEnd leaver(*ends.medium);
    peer = leaver.name();
    ends.a.connect(leaver).first->close();
    ends.a.progress();
    ends.a.seen.clear();
  } else {
    ends.b.channel().forget(ends.a.name(), ends.b.association);
  }
  ends.a.channel().reconnect(peer, ends.a.association, {});
  const auto event = ends.a.expect(Kind::kUnreachable);
  CHECK(event.association == ends.a.association);
  CHECK(event.status == (gone ? Status::kConnectionRefused : Status::kConnectionAborted));
}

TEST_CASE("a handover needs no poll by its receiver", "[channel]") {
  const Buffer last_words = pattern(GENERATE(size_t{40}, size_t{2'500'000}));
  Linked ends;
  ends.close_both();
  ends.a.channel().reconnect(ends.b.name(), ends.a.association, last_words);
  CHECK(ends.a.expect(Kind::kHandedOver).association == ends.a.association);
  const auto event = ends.b.expect(Kind::kHandover);
  CHECK((event.association == ends.b.association && event.payload == last_words));
}

TEST_CASE("an armed channel wakes a sleeper for a link, and for a packet", "[channel]") {
  TwoEnds ends;
  // Nothing but arming polls it, and that only after a descriptor has become readable.
  const auto sleep_for = [&](Kind kind) {
    std::vector<pollfd> sources;
    for (const int descriptor : ends.b.descriptors()) sources.push_back({descriptor, POLLIN});
    while (ends.b.seen.empty()) {
      REQUIRE(poll(sources.data(), sources.size(), 60'000) > 0);
      ends.b.arm();
    }
    ends.b.expect(kind);
  };
  ends.b.arm();
  REQUIRE(ends.a.channel().connect(ends.b.name()) == Status::kOk);
  Link* to_b = ends.a.expect(Kind::kConnected).link;
  sleep_for(Kind::kConnected);
  ends.b.arm();
  ends.a.send(*to_b, 1);
  sleep_for(Kind::kPacket);
}

}  // namespace weft::rdm::test
