// Which pairs of ports two endpoints try, and how each tells the other of its own.

#include "prov/verbs/channel/routes.hpp"

#include <arpa/inet.h>

#include "tests/support/catch.hpp"

namespace weft::verbs::channel {
namespace {

Address at(const char* host, uint16_t port = 7) {
  std::array<std::byte, sizeof(in6_addr)> bytes{};
  const bool is_v4 = inet_pton(AF_INET, host, bytes.data()) == 1;
  REQUIRE((is_v4 || inet_pton(AF_INET6, host, bytes.data()) == 1));
  return Address::from_host(Bytes(bytes).first(is_v4 ? sizeof(in_addr) : bytes.size()), port);
}

const Device device{.api = kSoftApi, .link = {.active_width = 2, .active_speed = 32}};

ChosenPort own(const char* host, Role role = Role::kStripes) {
  return {{&device, at(host, 0), 24}, role};
}

std::string pairs(const std::vector<ChosenPort>& ours, const std::vector<FarPort>& theirs,
                  Role least = Role::kFailover) {
  std::string text;
  for (const Route& route : routes_between(ours, theirs, least))
    text += std::to_string(route.port) + ">" + route.to.host_text() + " ";
  return text;
}

TEST_CASE("ports are paired within their subnets, whatever their order") {
  CHECK(pairs({own("192.0.2.1"), own("198.51.100.1")},
              {{at("203.0.113.2"), 100}, {at("198.51.100.2"), 100}, {at("192.0.2.2"), 200}}) ==
        "1>198.51.100.2 0>192.0.2.2 ");
}

TEST_CASE("on one subnet, and through routers, the next pair has another port at both ends") {
  const char* first = GENERATE("192.0.2.1", "203.0.113.1");
  CHECK(pairs({own(first), own(first)}, {{at("192.0.2.3"), 100}, {at("192.0.2.4"), 100}}) ==
        "0>192.0.2.3 1>192.0.2.4 0>192.0.2.4 1>192.0.2.3 ");
}

TEST_CASE("a pair has the lesser role of its ports, and the faster comes first") {
  const std::vector ours{own("192.0.2.1"), own("198.51.100.1"), own("203.0.113.1", Role::kReach)};
  std::vector<FarPort> theirs{
      {at("192.0.2.2"), 25}, {at("198.51.100.2"), 100}, {at("203.0.113.2"), 100}};
  CHECK(pairs(ours, theirs) == "1>198.51.100.2 0>192.0.2.2 ");
  theirs[1].role = Role::kFailover;
  CHECK(pairs(ours, theirs, Role::kStripes) == "0>192.0.2.2 ");
}

TEST_CASE("an introduction has as many ports as a reply has room for") {
  const auto [host, most] =
      GENERATE(values<std::pair<const char*, size_t>>({{"192.0.2.2", 15}, {"2001:db8::2", 6}}));
  std::vector<FarPort> ports;
  for (uint16_t i = 1; i <= 20; ++i) ports.push_back({at(host, i), 400, Role::kFailover});
  std::vector<std::byte> bytes = write_introduction(ports);
  bytes.resize(196);
  const std::vector<FarPort> read = read_introduction(bytes, at(host), {});
  REQUIRE(read.size() == most);
  CHECK(read.back().address == ports[most - 1].address);
  CHECK((read.back().gigabits == 400 && read.back().role == Role::kFailover));
}

TEST_CASE("another host's address is left out if this host has it too") {
  const std::vector ours{own("192.0.2.1"), own("198.51.100.1")};
  const std::vector<FarPort> theirs{{at("192.0.2.2")}, {at("198.51.100.1")}, {at("0.0.0.0")}};
  CHECK(read_introduction(write_introduction(theirs), at("192.0.2.2"), ours).size() == 1);
  CHECK(read_introduction(write_introduction(theirs), at("192.0.2.1"), ours).size() == 2);
}

}  // namespace
}  // namespace weft::verbs::channel
