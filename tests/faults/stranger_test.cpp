// Peers of another protocol or version. tests/provider/wire_test.cpp has the malformed packets.

#include "prov/verbs/channel/hello.hpp"
#include "tests/faults/actor.hpp"
#include "tests/support/soft_peer.hpp"

namespace weft::faults {
namespace {

using rdm::kWireVersion;
using verbs::channel::Hello;

constexpr Hello kFromTheFuture{
    .magic = Hello::kMagic, .version = 4242, .answer = Hello::Answer::kOtherVersion};

// Whether a warning has these words, and then our version as a word of its own.
bool names_both(const Process& process, const std::string& theirs) {
  const std::string log = process.log();
  const std::string ours = " " + std::to_string(kWireVersion);
  if (log.find(theirs) == log.npos) return false;
  for (size_t at = log.find(ours); at != log.npos; at = log.find(ours, at + 1)) {
    const char next = log[at + ours.size()];
    if (std::isdigit(next) == 0) return true;
  }
  return false;
}

}  // namespace

TEST_CASE("a caller of another version is refused with a message that names both") {
  Actor actor;
  Actor honest;
  test::SoftPeer stranger;
  stranger.start_connecting(actor.name, bytes_of(kFromTheFuture));
  const auto answer = Hello::parse(stranger.expect(RDMA_CM_EVENT_REJECTED));
  CHECK(answer.value_or(Hello{}).version == kWireVersion);
  INFO(actor.log());
  CHECK(names_both(actor, "4242"));
  CHECK(delivers(honest, actor));
}

TEST_CASE("a listener of another version fails the send, with a message that names both") {
  Actor actor;
  test::SoftPeer stranger;
  const Ticket send = actor.post({Kind::kSend, actor.index_of(stranger.listen())});
  stranger.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  REQUIRE(softverbs::reject(stranger.id, &kFromTheFuture, sizeof kFromTheFuture) == 0);
  CHECK(actor.wait(send).failed());
  INFO(actor.log());
  CHECK(names_both(actor, "4242"));
}

TEST_CASE("MSG and RDM endpoints refuse each other, and the RDM side says why", "[nic]") {
  Actor rdm;
  Actor msg({}, {.type = FI_EP_MSG});
  SECTION("MSG calls") {
    msg.with([name = rdm.name](Node& node) { node.connect(name); });
    CHECK(msg.next_event().error == FI_ECONNREFUSED);
  }
  SECTION("RDM calls") {
    const Address listener = msg.with([](Node& node) { return node.listen(); });
    const Ticket send = rdm.post({Kind::kSend, rdm.index_of(listener)});
    msg.with([](Node& node) { node.accept(); });
    CHECK(rdm.wait(send).failed());
  }
  INFO(rdm.log());
  CHECK(names_both(rdm, host_address()));
  CHECK(delivers(rdm, rdm));
}

}  // namespace weft::faults
