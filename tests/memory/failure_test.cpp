// One fault at each step of a rendezvous in turn.

#include "tests/memory/fixture.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

using spy::Fault;

// Returns whether the fault struck.
bool survives(const std::shared_ptr<Domain>& domain, Fault fault, size_t step, size_t buffers) {
  const Pair pair(domain);
  const Pages source(buffers * kLarge);
  const Pages sink(source.size());
  const unsigned pattern = fill(source);
  spy::inject(fault, step);
  pair.receiver->receive({sink});
  pair.sender.send(source.split(buffers));
  const int sent = pair.sender.outcome(*pair.receiver);
  REQUIRE(spy::bound_windows() == 0);
  const int received = pair.receiver->outcome(pair.sender);
  const bool struck = spy::disarm();

  CAPTURE(sent, received);
  REQUIRE((sent == 0 && received == 0));
  REQUIRE(holds(sink, pattern));
  for (const Span buffer : {Span(source), Span(sink)}) {
    for (const spy::Grant& kept : spy::regions_over(buffer)) {
      REQUIRE((kept.access & spy::kRemoteRights) == 0);
    }
    map_at(buffer);
  }
  // An entry that a failed operation still held would outlive its memory.
  wait_for("freed buffers to be unpinned", [&] {
    pair.sender.drive();
    return spy::regions_over(source).empty() && spy::regions_over(sink).empty();
  });
  return struck;
}

void sweep(const std::shared_ptr<Domain>& domain, Fault fault, size_t buffers) {
  size_t step = 0;
  for (bool struck = true; struck;) {
    ++step;
    CAPTURE(fault, buffers, step);
    struck = survives(domain, fault, step, buffers);
    REQUIRE(spy::windows() == 0);
    REQUIRE(spy::regions().empty());
    REQUIRE(pinned_bytes() == 0);
  }
  REQUIRE(step > 1);
}

void sweep(std::initializer_list<Fault> faults, std::initializer_list<size_t> buffer_counts) {
  const auto domain = std::make_shared<Domain>();
  {
    const Pair pair(domain);  // it probes for windows, which is no step of a rendezvous
    REQUIRE(pair.delivers(Pages(), Pages()));
    REQUIRE((!on_soft_roce() || (pinned_bytes() > 0 && regions_in_kernel() > 0)));
    wait_for("the cache to empty", [&] { return pair.sender.drive(), spy::regions().size() == 2; });
  }
  for (const Fault fault : faults) {
    for (const size_t buffers : buffer_counts) sweep(domain, fault, buffers);
  }
  REQUIRE(regions_in_kernel() == 0);
}

}  // namespace

TEST_CASE("a QP error at any step leaves no window, registration or pinned page",
          "[spy][failure]") {
  in_own_process([] { sweep({Fault::kErrorAtRequest, Fault::kErrorAtCompletion}, {1, 2}); });
}

TEST_CASE("nor does a post that is refused, wholly or in part", "[spy][failure]") {
  in_own_process([] { sweep({Fault::kRefusedRequest}, {1, 3}); });
}

TEST_CASE("a message survives a refused window or registration", "[spy][failure]") {
  in_own_process([] { sweep({Fault::kRefusedRegion, Fault::kRefusedWindow}, {2}); });
}

TEST_CASE("a QP error leaves nothing without the cache either", "[spy][failure]") {
  in_own_process([] {
    set_variable("FI_WEFT_CACHE_ENTRIES", 0);
    sweep({Fault::kErrorAtRequest}, {2});
  });
}

TEST_CASE("nor does closing an endpoint whose RTS is unanswered", "[spy][failure]") {
  in_own_process([] {
    const Pages source;
    {
      Pair pair;
      pair.sender.send(source.split(2));
      wait_for("the binds", [&] { return pair.sender.drive(), spy::bound_windows() == 2; });
      pair.sender.ep.reset();
      REQUIRE(spy::windows() == 0);
    }
    REQUIRE(spy::regions().empty());
    REQUIRE(pinned_bytes() == 0);
  });
}

}  // namespace weft::memory_test
