// An RDM endpoint against a peer, written in plain verbs, that does not follow the protocol.

#include "prov/verbs/channel/hello.hpp"
#include "tests/provider/fixture.hpp"

namespace weft::test {
namespace {

using rdm::Header;
using rdm::Op;
using verbs::channel::Hello;

constexpr Hello kGoodHello{.magic = Hello::kMagic,
                           .version = rdm::kWireVersion,
                           .instance = 1,
                           .eager_size = 256,
                           .credits = 32,
                           .port = 1};

struct Packet {
  Header header{};
  Segment segment{};
  size_t size = sizeof(Header);
};

void join(SoftPeer& stranger, const Rdm& rdm, const Hello& hello = kGoodHello) {
  stranger.start_connecting(rdm.name(), bytes_of(hello));
  stranger.expect(RDMA_CM_EVENT_ESTABLISHED);
  stranger.speak_first();
}

void send_packet(SoftPeer& stranger, const Packet& packet) {
  std::memcpy(stranger.memory.data(), &packet, packet.size);
  REQUIRE(stranger.send(stranger.piece(0, packet.size), 0) == 0);
}

ibv_wc next_at(const SoftPeer& stranger, const Rdm& rdm) {
  ibv_wc completion{};
  REQUIRE(eventually([&] { return rdm.drive(), ibv_poll_cq(stranger.cq, 1, &completion) == 1; }));
  return completion;
}

void check_still_works(const Rdm& rdm) {
  const Rdm honest;
  honest.deliver(rdm, honest.insert(rdm.name()), 20000);
}

}  // namespace

TEST_CASE("a caller with an unusable hello is turned away") {
  Hello hello = kGoodHello;
  SECTION("not weft") { hello.magic = 0; }
  SECTION("another version") { ++hello.version; }
  SECTION("no credits") { hello.credits = 0; }
  SECTION("no room") { hello.eager_size = 1; }
  const Rdm rdm;
  const CapturedErrors log;
  SoftPeer stranger;
  stranger.start_connecting(rdm.name(), bytes_of(hello));
  const auto answer = Hello::parse(stranger.expect(RDMA_CM_EVENT_REJECTED));
  CHECK(answer.value_or(Hello{}).answer == Hello::Answer::kOtherVersion);
  CHECK(log.count("turned away") == 1);
  check_still_works(rdm);
}

TEST_CASE("a malformed packet ends its connection, and nothing else") {
  constexpr Header kRts{.op = Op::kRts, .flags = Header::kTagged};
  constexpr size_t kWhole = sizeof(Header) + sizeof(Segment);
  Packet packet;
  SECTION("too short") { packet.size = 5; }
  SECTION("an unknown operation") { packet.header.op = static_cast<Op>(99); }
  SECTION("credits that were never used") { packet.header = {.op = Op::kCredit, .credits = 1}; }
  SECTION("a FIN of nothing") { packet.header = {.op = Op::kFin, .id = 5}; }
  SECTION("half a segment") { packet = {kRts, {}, kWhole - 1}; }
  SECTION("an endless segment") { packet = {kRts, {.length = UINT64_MAX}, kWhole}; }
  SECTION("half a request") { packet = {{.op = Op::kRequest}, {}, kWhole}; }
  SECTION("a reply to nothing") { packet.header = {.op = Op::kReply, .flags = Header::kLast}; }
  SECTION("a CTS for nothing") { packet.header = {.op = Op::kCts, .id = 1, .data = 1}; }
  SECTION("data that nobody asked for") { packet = {{.op = Op::kData}, {}, kWhole}; }
  SECTION("an acknowledgement of nothing") { packet.header = {.op = Op::kAck, .id = 5}; }
  const Rdm rdm;
  const CapturedErrors log;
  SoftPeer stranger;
  join(stranger, rdm);
  send_packet(stranger, packet);
  REQUIRE(eventually([&] { return rdm.drive(), log.count("127.0.0.1:1 sent ") == 1; }));
  stranger.expect(RDMA_CM_EVENT_DISCONNECTED);
  check_still_works(rdm);
}

TEST_CASE("an RTS with a false key fails its receive") {
  const Rdm rdm;
  const CapturedErrors log;
  SoftPeer stranger;
  join(stranger, rdm);
  std::array<char, 100> buffer{};
  REQUIRE(fi_trecv(rdm.ep, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr) ==
          0);
  send_packet(stranger, {{.op = Op::kRts, .flags = Header::kTagged},
                         {.address = 4096, .length = 100, .key = 12345},
                         sizeof(Header) + sizeof(Segment)});
  // On iWARP the key only ends the connection, and the stranger takes no other.
  CHECK(rdm.next().err == (softverbs::profile().iwarp ? FI_ECONNRESET : FI_EACCES));
  check_still_works(rdm);
}

TEST_CASE("a flooder that ignores its credits is cut off") {
  const Variable cap("FI_WEFT_UNEXPECTED_MEGABYTES", "1");
  const Rdm rdm;
  const CapturedErrors log;
  SoftPeer stranger;
  join(stranger, rdm);
  size_t sent = 0;
  for (bool taken = true; taken && sent < 2000; ++sent) {
    // For the packet that returns credits, if one comes.
    stranger.receive(stranger.piece(4096, 100));
    REQUIRE(stranger.send(stranger.piece(0, 4000), IBV_SEND_SIGNALED) == 0);
    ibv_wc completion = next_at(stranger, rdm);
    while (completion.status == IBV_WC_SUCCESS && completion.opcode != IBV_WC_SEND) {
      completion = next_at(stranger, rdm);
    }
    taken = completion.status == IBV_WC_SUCCESS;
  }
  CHECK(sent < 500);
  CHECK(log.count("more than its credits allow") == 1);
  check_still_works(rdm);
}

TEST_CASE("a peer that has restarted, or lost its connection, replaces the old one") {
  const Rdm rdm;
  SoftPeer before;
  join(before, rdm);
  const fi_addr_t peer = rdm.insert(loopback(kGoodHello.port));
  REQUIRE(before.receive(before.piece(0, 1000)) == 0);
  REQUIRE(fi_tinject(rdm.ep, "abc", 3, peer, 0) == 0);
  REQUIRE(next_at(before, rdm).byte_len == sizeof(Header) + 3);

  Hello restarted = kGoodHello;
  SECTION("restarted") { ++restarted.instance; }
  SECTION("lost") { restarted.flags = Hello::kAlone; }
  SoftPeer after;
  join(after, rdm, restarted);
  REQUIRE(after.receive(after.piece(0, 1000)) == 0);
  if (restarted.has(Hello::kAlone))
    REQUIRE(eventually([&] { return rdm.drive(), before.has_event(); }));
  // With no progress in between, and still it must not go down the old connection.
  REQUIRE(fi_tinject(rdm.ep, "abcd", 4, peer, 0) == 0);
  before.expect(RDMA_CM_EVENT_DISCONNECTED);
  CHECK(next_at(after, rdm).byte_len == sizeof(Header) + 4);
}

// The stranger's port decides whose address is the lower.
TEST_CASE("of two crossed connections, the one from the lower address stands") {
  const bool ours_is_lower = GENERATE(true, false);
  const bool iwarp = softverbs::profile().iwarp;
  SoftPeer listener;
  const Address address = listener.listen();
  const Rdm rdm(static_cast<uint16_t>(address.port() + (ours_is_lower ? -16000 : 17000)));
  REQUIRE(fi_tinject(rdm.ep, "abc", 3, rdm.insert(address), 0) == 0);
  listener.expect(RDMA_CM_EVENT_CONNECT_REQUEST);

  Hello hello = kGoodHello;
  hello.port = address.port();
  SoftPeer caller;
  caller.start_connecting(rdm.name(), bytes_of(hello));
  if (ours_is_lower) {
    const auto answer = Hello::parse(caller.expect(RDMA_CM_EVENT_REJECTED));
    CHECK(answer.value_or(Hello{}).answer == Hello::Answer::kRetry);
    REQUIRE(softverbs::reject(listener.id, nullptr, 0) == 0);
    if (iwarp) listener.stop_listening();  // there, a bare rejection may be a busy kernel's
    const CapturedErrors log;
    CHECK(rdm.next().err == FI_ECONNREFUSED);
  } else {
    REQUIRE(caller.receive(caller.piece(0, 1000)) == 0);  // the inject is not retried
    caller.expect(RDMA_CM_EVENT_ESTABLISHED);
    if (!iwarp) listener.expect(RDMA_CM_EVENT_REJECTED);  // iWARP cannot withdraw a request
    caller.speak_first();
    CHECK(caller.completion().byte_len == sizeof(Header) + 3);
  }
  listener.stop_listening();  // or closing would try to reconnect to it
}

}  // namespace weft::test
