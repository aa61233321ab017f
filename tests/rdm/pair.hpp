#pragma once

#include "tests/rdm/node.hpp"
#include "tests/support/catch.hpp"

namespace weft::rdm::test {

using Ops = std::vector<Op>;

// Larger than a fake link's packets.
inline constexpr size_t kLarge = 1000;

// Two nodes on a network that does nothing until it is told to. Set the network up first.
struct Pair {
  explicit Pair(FakeNetwork& on) : network(on), a(on), b(on) {
    network.delayed = true;
    network.tap = [this](const PeerName& /*from*/, const PeerName& /*to*/, const Header& header) {
      packets.push_back(header.op);
    };
  }
  ~Pair() {
    CHECK_FALSE(network.overrun);
    network.tap = nullptr;
  }

  void settle() { test::settle(network, {&a, &b}); }
  void connect() {
    a.send(b, {.tag = UINT64_MAX});
    const Call& greeting = b.receive(8, UINT64_MAX);
    settle();
    REQUIRE(greeting.succeeded());
    packets.clear();
  }

  FakeNetwork& network;
  Ops packets;  // that either node has taken
  Node a;
  Node b;
};

}  // namespace weft::rdm::test
