// Services that are not ports. glibc would cut most of these down to 16 bits, with no error.

#include <netdb.h>

#include "softverbs/cm/more_calls.hpp"
#include "tests/provider/fixture.hpp"

namespace weft::test {
namespace {

const std::vector<std::string> kBadServices{
    "70000", "65536", "4294967376",  "99999999999999999999999",
    "-1",    "-0",    "-4294967216", "+80",
    " 80",   "80 ",   "80x",         "0x50"};

// The port that fi_getinfo makes of these, or nothing.
std::optional<uint16_t> port_from_getinfo(const std::string& node, const char* service,
                                          uint64_t flags) {
  fi_info* found = nullptr;
  if (fi_getinfo(FI_VERSION(1, 17), node.c_str(), service, flags, make_hints(FI_EP_RDM).get(),
                 &found) != 0) {
    return std::nullopt;
  }
  const OwnedInfo info(found, fi_freeinfo);
  return Address::parse(
             static_cast<sockaddr*>(flags == FI_SOURCE ? info->src_addr : info->dest_addr))
      ->port();
}

}  // namespace

TEST_CASE("a service that is not a port gives an error that names it") {
  const Rdm rdm;
  const std::string host = "127.0.0.1";
  const std::string uri = "fi_sockaddr_in://" + host;
  for (const std::string& service : kBadServices) {
    CAPTURE(service);
    const char* bad = service.c_str();
    const std::string bad_uri = (uri + ':').append(service);
    const auto is_named = [&](auto refuses) {
      const CapturedErrors errors;
      return refuses() && errors.count('\'' + service + '\'') != 0;
    };
    fi_addr_t index = 0;
    CHECK(is_named([&] { return !port_from_getinfo(host, bad, FI_SOURCE); }));
    CHECK(is_named([&] { return !port_from_getinfo(host, bad, 0); }));
    CHECK(is_named([&] { return !port_from_getinfo(bad_uri, nullptr, 0); }));
    CHECK(is_named([&] { return !port_from_getinfo(uri, bad, 0); }));
    CHECK(is_named(
        [&] { return fi_av_insertsvc(rdm.av, host.c_str(), bad, &index, 0, nullptr) == 0; }));
    CHECK(index == FI_ADDR_NOTAVAIL);
    CHECK(is_named([&] {
      return fi_av_insertsvc(rdm.av, bad_uri.c_str(), nullptr, &index, 0, nullptr) == 0;
    }));
    CHECK(is_named([&] {
      return fi_av_insertsym(rdm.av, host.c_str(), 2, bad, 2, nullptr, 0, nullptr) == 0;
    }));
    rdma_addrinfo* found = nullptr;
    CHECK(softverbs::get_addrinfo(host.c_str(), bad, nullptr, &found) == EAI_SERVICE);
    softverbs::free_addrinfo(found);
  }
}

TEST_CASE("ports run from 0 to 65535, and so does a range of services") {
  CHECK(port_from_getinfo("127.0.0.1", "0", FI_SOURCE) == 0);
  CHECK(port_from_getinfo("127.0.0.1", "00080", FI_SOURCE) == 80);
  CHECK(port_from_getinfo("127.0.0.1", "65535", FI_SOURCE) == 65535);
  CHECK(port_from_getinfo("fi_sockaddr_in://127.0.0.1:65535", nullptr, 0) == 65535);
  const Rdm rdm;
  const CapturedErrors errors;
  std::array<fi_addr_t, 3> indices{};
  CHECK(fi_av_insertsym(rdm.av, "127.0.0.1", 1, "65534", 3, indices.data(), 0, nullptr) == 2);
  CHECK(indices[2] == FI_ADDR_NOTAVAIL);
  CHECK(errors.count("65536") == 1);
}

}  // namespace weft::test
