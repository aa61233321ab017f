// soft0's ports, which follow TCP's rules.

#include <arpa/inet.h>

#include <list>

#include "tests/support/soft_peer.hpp"

namespace weft::test {
namespace {

struct Binding {
  Address at(uint16_t port) const {
    std::array<std::byte, sizeof(in6_addr)> bytes{};
    const bool v4 = inet_pton(AF_INET, host, bytes.data()) == 1;
    if (!v4) REQUIRE(inet_pton(AF_INET6, host, bytes.data()) == 1);
    return Address::from_host({bytes.data(), v4 ? sizeof(in_addr) : bytes.size()}, port);
  }

  const char* host;
  int v6_only = 0;
};

// Ids on one channel.
class SoftIds {
 public:
  SoftIds() { REQUIRE(fcntl(channel_->fd, F_SETFL, O_NONBLOCK) == 0); }
  SoftIds(const SoftIds&) = delete;
  ~SoftIds() {
    for (rdma_cm_id* id : ids_) softverbs::destroy_id(id);
    softverbs::destroy_event_channel(channel_);
  }

  // Null if the address is in use.
  rdma_cm_id* bind(Binding binding, uint16_t port, rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id*& id = ids_.emplace_back();
    REQUIRE(softverbs::create_id(channel_, &id, nullptr, space) == 0);
    REQUIRE(softverbs::set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &binding.v6_only,
                                  sizeof(int)) == 0);
    if (softverbs::bind_addr(id, binding.at(port).data()) == 0) return id;
    const int error = errno;
    REQUIRE(error == EADDRINUSE);
    return nullptr;
  }

  void destroy(rdma_cm_id* id) {
    softverbs::destroy_id(id);
    ids_.remove(id);
  }

  // The listener that gets the next request.
  rdma_cm_id* next_called() {
    rdma_cm_event* event = nullptr;
    REQUIRE(eventually([&] { return softverbs::get_cm_event(channel_, &event) == 0; }));
    rdma_cm_id* listener = event->listen_id;
    if (listener != nullptr) ids_.push_front(event->id);
    softverbs::ack_cm_event(event);
    return listener;
  }

 private:
  rdma_event_channel* channel_ = softverbs::create_event_channel();
  std::list<rdma_cm_id*> ids_;
};

uint16_t port_of(rdma_cm_id* id) { return ntohs(id->route.addr.src_sin.sin_port); }

}  // namespace

TEST_CASE("two ids on soft0 may have one port exactly when two TCP sockets may") {
  // Each has a bit for every address that it occupies.
  const std::vector<std::pair<Binding, unsigned>> bindings{
      {{"127.0.0.1"}, 0b001}, {{"127.0.0.2"}, 0b010}, {{"0.0.0.0"}, 0b011},
      {{"::1"}, 0b100},       {{"::", 1}, 0b100},     {{"::"}, 0b111}};
  for (const auto& first : bindings) {
    for (const auto& second : bindings) {
      CAPTURE(first.first.host, first.first.v6_only, second.first.host, second.first.v6_only);
      SoftIds ids;
      rdma_cm_id* holder = ids.bind(first.first, 0);
      REQUIRE(holder != nullptr);
      const uint16_t port = port_of(holder);
      const bool apart = (first.second & second.second) == 0;
      CHECK((ids.bind(second.first, port) != nullptr) == apart);
      if (softverbs::profile().datagrams)
        CHECK(ids.bind(second.first, port, RDMA_PS_UDP) != nullptr);
      ids.destroy(holder);
      CHECK((ids.bind(second.first, port) == nullptr) == apart);
    }
  }
}

TEST_CASE("a wildcard on soft0 takes every address's callers, once the port's listener has gone") {
  SoftIds ids;
  rdma_cm_id* specific = ids.bind({"127.0.0.1"}, 0);
  const uint16_t port = port_of(specific);
  REQUIRE(softverbs::listen(specific, 1) == 0);
  SoftPeer earlier;
  earlier.start_connecting(loopback(port));
  REQUIRE(ids.next_called() == specific);
  ids.destroy(specific);

  rdma_cm_id* wildcard = ids.bind({GENERATE("0.0.0.0", "::")}, port);
  REQUIRE(wildcard != nullptr);
  REQUIRE(softverbs::listen(wildcard, 1) == 0);
  std::array<SoftPeer, 2> callers{SoftPeer(), SoftPeer()};
  callers[0].start_connecting(loopback(port));
  CHECK(ids.next_called() == wildcard);
  callers[1].start_connecting(Binding{"127.0.0.2"}.at(port));
  CHECK(ids.next_called() == wildcard);
}

}  // namespace weft::test
