// What an endpoint sets up to make a NIC and its driver quicker.

#include <algorithm>
#include <deque>
#include <fstream>
#include <set>
#include <sstream>

#include "tests/costs/fixture.hpp"
#include "tests/support/skip.hpp"

namespace weft::cost_test {
namespace {

constexpr size_t kMostThreadDomains = 16;
constexpr size_t kHugePage = 2 * kMiB;

// Requires that no two queue pairs have the same one, and that none is without a queue pair.
size_t thread_domains_in_use() {
  meter::Holdings held = meter::holdings();
  std::erase(held.queue_pairs, nullptr);
  const size_t count = held.queue_pairs.size();
  REQUIRE(std::set(held.queue_pairs.begin(), held.queue_pairs.end()).size() == count);
  REQUIRE(held.thread_domains == count);
  REQUIRE(held.parent_domains == count);
  return count;
}

void require_nothing_held() {
  REQUIRE(meter::holdings().queue_pairs.empty());
  REQUIRE(thread_domains_in_use() == 0);
}

// Inline, copied, and read from a window.
void deliver_each_way(Endpoint& one, Endpoint& other) {
  for (const size_t size : {size_t{8}, 4 * kKiB, 64 * kKiB}) {
    deliver(one, other, size);
    deliver(other, one, size);
  }
}

size_t thread_domains_of_a_pair(fi_threading threading, fi_progress progress = FI_PROGRESS_MANUAL) {
  const Domain domain(threading, progress);
  size_t count = 0;
  {
    Endpoint one(domain);
    Endpoint other(domain);
    deliver_each_way(one, other);
    REQUIRE(meter::holdings().queue_pairs.size() == 2);
    count = thread_domains_in_use();
  }
  require_nothing_held();
  return count;
}

// Whether every mapping under the span has this among its VmFlags.
bool has_flag(Span span, const std::string& flag) {
  std::ifstream smaps("/proc/self/smaps");
  size_t covered = 0;
  uintptr_t start = 0;
  uintptr_t end = 0;
  for (std::string line; std::getline(smaps, line);) {
    if (line.find('-') < line.find(' ')) {
      char dash = 0;
      std::istringstream(line) >> std::hex >> start >> dash >> end;
      start = std::max(start, address_of(span));
      end = std::min(end, address_of(span) + span.size());
    } else if (line.starts_with("VmFlags:") && line.find(' ' + flag) != line.npos && start < end) {
      covered += end - start;
    }
  }
  return covered == span.size();
}

}  // namespace

TEST_CASE("under the no-op lock each queue pair has a thread domain of its own",
          "[nic][resources]") {
  on_nic([] { REQUIRE(thread_domains_of_a_pair(FI_THREAD_DOMAIN) == 2); });
}

TEST_CASE("so it has under a real lock, which makes the driver's needless too",
          "[nic][resources]") {
  on_nic([] {
    REQUIRE(thread_domains_of_a_pair(FI_THREAD_SAFE) == 2);
    REQUIRE(thread_domains_of_a_pair(FI_THREAD_DOMAIN, FI_PROGRESS_AUTO) == 2);
    for (const char* lock : {"mutex", "spin"}) {
      CAPTURE(lock);
      setenv("FI_WEFT_LOCK", lock, 1);
      REQUIRE(thread_domains_of_a_pair(FI_THREAD_DOMAIN) == 2);
    }
  });
}

TEST_CASE("an endpoint's queue pairs beyond 16 use the plain protection domain",
          "[nic][resources]") {
  const bool hub_dials = GENERATE(true, false);
  CAPTURE(hub_dials);
  on_nic([&] {
    set_variable("FI_WEFT_RECEIVE_BUFFERS", 64);
    const Domain domain(FI_THREAD_DOMAIN);
    {
      Endpoint hub(domain);
      std::deque<Endpoint> peers;
      for (size_t count = 1; count <= kMostThreadDomains + 4; ++count) {
        Endpoint& peer = peers.emplace_back(domain);
        hub_dials ? deliver_each_way(hub, peer) : deliver_each_way(peer, hub);
        REQUIRE(meter::holdings().queue_pairs.size() == 2 * count);
        REQUIRE(thread_domains_in_use() == count + std::min(count, kMostThreadDomains));
      }

      // A connection that ends gives its place to the next.
      peers.clear();
      wait_for("the disconnects",
               [&] { return hub.poll(), meter::holdings().queue_pairs.empty(); });
      deliver_each_way(hub, peers.emplace_back(domain));
      REQUIRE(thread_domains_in_use() == 2);
    }
    require_nothing_held();
  });
}

TEST_CASE("a device may refuse thread domains or parent domains", "[nic][resources]") {
  const auto refusal = GENERATE(meter::Refusal::kThreadDomains, meter::Refusal::kParentDomains);
  CAPTURE(refusal);
  on_nic([&] {
    meter::refuse(refusal);
    REQUIRE(thread_domains_of_a_pair(FI_THREAD_DOMAIN) == 0);
  });
}

TEST_CASE("an endpoint's buffers are advised to use huge pages", "[nic][resources]") {
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) {
    return test::report_skip("this kernel has no transparent huge pages");
  }
  on_nic([] {
    const Domain domain;
    const Endpoint first(domain);
    const Endpoint second(domain);
    const Spans pools = meter::holdings().regions;
    REQUIRE(pools.size() == 2);
    for (const Span pool : pools) {
      show_figure("bytes in an endpoint's pool", pool.size());
      REQUIRE(pool.size() >= kHugePage);
      REQUIRE(address_of(pool) % kHugePage == 0);
      REQUIRE(has_flag(pool, "hg"));
    }
  });
}

}  // namespace weft::cost_test
