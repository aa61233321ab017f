// What carries a host's own traffic. The meter sees only the NIC's.

#include "tests/costs/fixture.hpp"

namespace weft::cost_test {
namespace {

enum class Medium { kHost, kNic };

// Messages of each size, a write and an atomic. The first dials.
Medium medium_between(const Domain& domain, Endpoint& one, Endpoint& other) {
  meter::forget();
  for (const size_t size : {size_t{8}, 4 * kKiB, 64 * kKiB}) {
    deliver(one, other, size);
    deliver(other, one, size);
  }
  const Target target(domain, 64 * kKiB);
  const Pages source(target.pages.size());
  const unsigned pattern = fill(source);
  const Remote remote = target.at(0);
  ok(one.write(other.address, source, remote, FI_DELIVERY_COMPLETE), "fi_writemsg");
  complete(one, 1, other, 0);
  REQUIRE(holds(target.pages, pattern));
  const uint64_t zero = 0;
  ok(fi_inject_atomic(one.tx, &zero, 1, other.address, remote.address, remote.key, FI_UINT64,
                      FI_ATOMIC_WRITE),
     "fi_inject_atomic");
  wait_for("an atomic", [&] {
    return one.poll(), other.poll(), std::memcmp(target.pages.data(), &zero, sizeof zero) == 0;
  });

  // All of it or none.
  const meter::Bill bill = meter::bill();
  if (bill.posts.empty()) return Medium::kHost;
  REQUIRE(bill.bytes() > 3 * source.size() + 8 * kKiB);
  return Medium::kNic;
}

Medium medium_to_new_peer(const Domain& domain, Endpoint& endpoint, bool dials) {
  Endpoint peer(domain);
  return dials ? medium_between(domain, endpoint, peer) : medium_between(domain, peer, endpoint);
}

}  // namespace

TEST_CASE("a host's own traffic leaves the NIC alone", "[nic][media]") {
  const bool scalable = GENERATE(false, true);
  CAPTURE(scalable);
  on_devices(nullptr, [&] {
    const Domain domain;
    REQUIRE(std::string(domain.info->domain_attr->name) == "standin0");
    Endpoint endpoint(domain, {.scalable = scalable});
    for (const bool dials : {true, false}) {
      REQUIRE(medium_to_new_peer(domain, endpoint, dials) == Medium::kHost);
    }
  });
}

TEST_CASE("an endpoint that forbids shared memory uses the NIC", "[nic][media]") {
  const bool scalable = GENERATE(false, true);
  CAPTURE(scalable);
  on_devices(nullptr, [&] {
    const Domain domain;
    Endpoint endpoint(domain, {.scalable = scalable, .enabled = false});
    REQUIRE(endpoint.permits_shared_memory());
    REQUIRE(endpoint.permit_shared_memory(false) == 0);
    REQUIRE_FALSE(endpoint.permits_shared_memory());
    endpoint.enable();
    REQUIRE_FALSE(endpoint.permits_shared_memory());
    for (const bool dials : {true, false}) {
      CAPTURE(dials);
      REQUIRE(medium_to_new_peer(domain, endpoint, dials) == Medium::kNic);
    }

    meter::forget();
    deliver(endpoint, endpoint);
    REQUIRE(meter::bill().requests() != 0);

    Endpoint bystander(domain);
    REQUIRE(medium_to_new_peer(domain, bystander, true) == Medium::kHost);
  });
}

TEST_CASE("shared memory can be permitted again, until the endpoint is enabled", "[nic][media]") {
  const bool scalable = GENERATE(false, true);
  CAPTURE(scalable);
  on_devices(nullptr, [&] {
    const Domain domain;
    Endpoint endpoint(domain, {.scalable = scalable, .enabled = false});
    REQUIRE(endpoint.permit_shared_memory(false) == 0);
    REQUIRE(endpoint.permit_shared_memory(true) == 0);
    endpoint.enable();
    REQUIRE(endpoint.permit_shared_memory(false) == -FI_EOPBADSTATE);
    REQUIRE(endpoint.permit_shared_memory(true) == -FI_EOPBADSTATE);
    REQUIRE(endpoint.permits_shared_memory());
    for (const bool dials : {true, false}) {
      REQUIRE(medium_to_new_peer(domain, endpoint, dials) == Medium::kHost);
    }
  });
}

TEST_CASE("FI_WEFT_SHARED_MEMORY=0 uses the NIC, whatever an endpoint permits", "[nic][media]") {
  const bool scalable = GENERATE(false, true);
  CAPTURE(scalable);
  on_devices(nullptr, [&] {
    set_variable("FI_WEFT_SHARED_MEMORY", 0);
    const Domain domain;
    Endpoint untouched(domain, {.scalable = scalable});
    REQUIRE(medium_to_new_peer(domain, untouched, true) == Medium::kNic);
    Endpoint endpoint(domain, {.scalable = scalable, .enabled = false});
    REQUIRE(endpoint.permit_shared_memory(true) == 0);
    endpoint.enable();
    REQUIRE(medium_to_new_peer(domain, endpoint, true) == Medium::kNic);
  });
}

TEST_CASE("naming the NIC alone in FI_WEFT_DEVICE uses it, and naming both does not",
          "[nic][media]") {
  for (const auto& choice :
       {std::pair("standin0", Medium::kNic), {"standin0,soft0", Medium::kHost}}) {
    CAPTURE(choice.first);
    on_devices(choice.first, [&] {
      const Domain domain;
      Endpoint endpoint(domain);
      REQUIRE(medium_to_new_peer(domain, endpoint, true) == choice.second);
    });
  }
}

TEST_CASE("FI_WEFT_SHARED_MEMORY=0 on one side is enough", "[nic][media]") {
  const bool dials = GENERATE(true, false);
  CAPTURE(dials);
  on_devices(nullptr, [&] {
    const Domain with;
    set_variable("FI_WEFT_SHARED_MEMORY", 0);
    const Domain without;
    Endpoint one(without);
    Endpoint other(with);
    // Each address is for the other's AV.
    one.address = with.insert(one.name());
    other.address = without.insert(other.name());
    REQUIRE((dials ? medium_between(with, one, other) : medium_between(without, other, one)) ==
            Medium::kNic);
  });
}

TEST_CASE("shared memory cannot be forbidden where soft0 is the only device", "[nic][media]") {
  const bool scalable = GENERATE(false, true);
  CAPTURE(scalable);
  on_devices("soft0", [&] {
    const Domain domain;
    Endpoint endpoint(domain, {.scalable = scalable, .enabled = false});
    REQUIRE(endpoint.permit_shared_memory(false) == -FI_EOPNOTSUPP);
    REQUIRE(endpoint.permits_shared_memory());
    REQUIRE(endpoint.permit_shared_memory(true) == 0);
    endpoint.enable();
    REQUIRE(medium_to_new_peer(domain, endpoint, true) == Medium::kHost);
  });
}

TEST_CASE("the option for shared memory is a bool", "[nic][media]") {
  const bool scalable = GENERATE(false, true);
  CAPTURE(scalable);
  on_devices(nullptr, [&] {
    const Domain domain;
    const Endpoint endpoint(domain, {.scalable = scalable, .enabled = false});
    const uint64_t zero = 0;
    for (const size_t size : {size_t{0}, sizeof(int), sizeof zero}) {
      REQUIRE(fi_setopt(&endpoint.ep->fid, FI_OPT_ENDPOINT, kSharedMemoryPermitted, &zero, size) ==
              -FI_EINVAL);
    }
    REQUIRE(endpoint.permits_shared_memory());
  });
}

}  // namespace weft::cost_test
