// FI_THREAD_SAFE: threads that share an endpoint, and threads that share only a domain and an AV.
#include "fabtests/harness/threads.hpp"

#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/lanes.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// The first sends race too, and any thread may read any other's completion.
void shared_endpoint(Side& side) {
  const Link link(side, {.threads = true});
  in_threads([&](size_t thread) { converse(link.ep, link.ep, thread, 20); });
}

void own_endpoints(Side& side) {
  const Node node(side, {.threads = true});
  std::deque<Lane> lanes;
  Queues queues;
  while (lanes.size() < thread_count) {
    introduce(node, lanes.emplace_back(node).ep);
    queues.push_back(&lanes.back().cq);
  }
  in_lanes(side, queues,
           [&](size_t thread) { converse(lanes[thread].ep, lanes[thread].ep, thread, 20); });
}

}  // namespace

void add_thread_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm}, "threads_shared_endpoint", shared_endpoint);
  catalog.add({rdm}, "threads_own_endpoints", own_endpoints);
}

}  // namespace weft::fabtests
