// The end of a MSG connection.

#include "tests/faults/actor.hpp"
#include "tests/faults/device.hpp"

namespace weft::faults {
namespace {

constexpr Shape kMsg{.type = FI_EP_MSG};

void request_connection(Actor& client, Actor& server) {
  const Address address = server.with([](Node& node) { return node.listen(); });
  client.with([=](Node& node) { node.connect(address); });
}

void connect_pair(Actor& client, Actor& server) {
  request_connection(client, server);
  server.with([](Node& node) { node.accept(); });
  for (Actor* side : {&client, &server}) REQUIRE(side->next_event().type == FI_CONNECTED);
}

void shut_down(Actor& actor) {
  actor.with([](Node& node) { succeed(fi_shutdown(node.ep, 0), "fi_shutdown"); });
}

void close_endpoint(Actor& actor) {
  actor.with([](Node& node) { node.objects.close(&node.ep->fid); });
}

}  // namespace

TEST_CASE("on MSG, FI_SHUTDOWN arrives once, and every context comes back", "[nic]") {
  constexpr size_t kReceives = 50;
  const size_t sends = on_iwarp() ? 0 : 20;  // there they would end the connection
  Actor survivor({}, kMsg);
  Actor peer({}, kMsg);
  connect_pair(survivor, peer);
  const Ticket first = survivor.post_series({Kind::kReceive}, kReceives);
  for (size_t i = 0; i < sends; ++i) survivor.post({.size = 1000});  // the peer has no receives
  SECTION("the peer is killed") { peer.kill(); }
  SECTION("the peer closes") { close_endpoint(peer); }
  SECTION("the peer shuts down") { shut_down(peer); }
  SECTION("both shut down") {
    peer.start([](Resident& resident) { fi_shutdown(resident.node->ep, 0); });
    shut_down(survivor);
    peer.finish();
  }
  CHECK(survivor.wait_for_all() < 2s);
  for (size_t i = 0; i < kReceives + sends; ++i) CHECK(survivor.outcome(first + i).failed());
  const Event event = survivor.next_event();
  CHECK(event.type == FI_SHUTDOWN);
  CHECK(survivor.with([=](Node& node) { return event.about == &node.ep->fid; }));
  CHECK(survivor.run({}).failed());
  survivor.with([](Node& node) { fi_shutdown(node.ep, 0); });
  linger_a_little();
  CHECK(!survivor.poll_event());
}

TEST_CASE("on MSG, ending waits for an inject, and says so if that is not taken", "[nic]") {
  if (lacks_rnr_retry() || lacks_inline_data()) return;
  const bool taken = GENERATE(true, false);
  const bool closes = GENERATE(true, false);
  Actor sender({taken ? "FI_WEFT_LINGER=3600" : "FI_WEFT_LINGER=1"}, kMsg);
  Actor receiver({}, kMsg);
  connect_pair(sender, receiver);
  REQUIRE(sender.run({.kind = Kind::kInject, .tagged = false}).good());
  sender.start([=](Resident& resident) {
    Node& node = *resident.node;
    return closes ? node.objects.try_close(&node.ep->fid) : fi_shutdown(node.ep, 0);
  });
  if (taken) {
    std::this_thread::sleep_for(1200ms);
    CHECK(receiver.run({.kind = Kind::kReceive, .tagged = false}).good());
  }
  CHECK(sender.finish<int>() == (taken ? 0 : -FI_ETIMEDOUT));
}

TEST_CASE("on MSG, a send to a silent host fails, and ends the connection") {
  Actor survivor({}, kMsg);
  Actor host({"SOFTVERBS_FAULTS=silence=1"}, kMsg);
  connect_pair(survivor, host);
  const Ticket receive = survivor.post({Kind::kReceive});
  REQUIRE(host.run({}).failed());
  CHECK(survivor.run({}).failed());
  CHECK(survivor.wait(receive).failed());
  CHECK(survivor.next_event().type == FI_SHUTDOWN);
}

TEST_CASE("on MSG, a receive from a silent host fails") {
  Actor survivor({"FI_WEFT_PEER_TIMEOUT=1"}, kMsg);
  Actor host({"SOFTVERBS_FAULTS=silence=1"}, kMsg);
  connect_pair(survivor, host);
  const Ticket receive = survivor.post({Kind::kReceive});
  std::this_thread::sleep_for(1200ms);
  REQUIRE(!survivor.outcome(receive).ended);
  REQUIRE(host.run({}).failed());
  CHECK(survivor.wait_for_all() < 1s);
  CHECK(survivor.outcome(receive).failed());
  CHECK(survivor.next_event().type == FI_SHUTDOWN);
}

TEST_CASE("on MSG, an endpoint with no EQ uses its domain's") {
  Actor client({}, kMsg);
  Actor server({}, kMsg);
  const Address address = server.with([](Node& node) { return node.listen(); });
  client.with([=](Node& node) {
    succeed(fi_domain_bind(node.domain, &node.eq->fid, 0), "fi_domain_bind");
    node.ep = node.objects.open<fid_ep>("fi_endpoint", [&](auto out) {
      return fi_endpoint(node.domain, node.info.get(), out, nullptr);
    });
    succeed(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV), "binding the CQ");
    succeed(fi_connect(node.ep, address.data(), nullptr, 0), "fi_connect");
  });
  server.with([](Node& node) { node.accept(); });
  CHECK(client.next_event().type == FI_CONNECTED);
}

TEST_CASE("on MSG, a server that dies with a request gives one error", "[nic]") {
  Actor client({}, kMsg);
  Actor server({}, kMsg);
  request_connection(client, server);
  const Ticket receive = client.post({Kind::kReceive});
  REQUIRE(server.next_event().type == FI_CONNREQ);
  server.kill();
  CHECK(client.next_event().error != 0);
  CHECK(client.wait(receive).failed());
  linger_a_little();
  CHECK(!client.poll_event());
}

TEST_CASE("on MSG, no event names a closed fid", "[nic]") {
  Actor client({}, kMsg);
  Actor server({}, kMsg);
  request_connection(client, server);
  SECTION("a request, to a listener") {
    linger_a_little();
    server.with([](Node& node) { node.objects.close(&node.listener->fid); });
    CHECK(!server.poll_event());
    linger_a_little();  // for the refusal to reach the client's EQ
  }
  SECTION("FI_CONNECTED and FI_SHUTDOWN") {
    server.with([](Node& node) { node.accept(); });
    REQUIRE(server.next_event().type == FI_CONNECTED);
    shut_down(server);
    linger_a_little();
  }
  SECTION("a connection that is still being made") { server.next_event(); }
  close_endpoint(client);
  server.exit();
  linger_a_little();
  CHECK(!client.poll_event());
}

}  // namespace weft::faults
