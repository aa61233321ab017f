// FI_THREAD_SAFE: threads that share an endpoint, and threads that share only a domain and an AV.
#include "fabtests/harness/threads.hpp"

#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// Trades messages with the peer's thread of the same index, which the tag selects.
void converse(const Node& node, const Endpoint& ep, size_t thread) {
  constexpr size_t sizes[] = {small_size, 0, medium_size, 1, 30'000, 150};
  constexpr uint64_t rounds = 20;
  const bool client = node.side.client;
  for (uint64_t round = 0; round < rounds; ++round) {
    Batch batch;
    for (size_t wanted : sizes) {
      const size_t size = node.capped(wanted);
      const uint64_t id = 2 * ((round * thread_count + thread) * 16 + batch.size());
      const Form form = round % 2 && size <= node.inject_size() ? Form::inject : Form::plain;
      batch.push_back(ep.receive({.size = size, .id = id + !client, .tag = thread}));
      batch.push_back(ep.send({.size = size, .id = id + client, .tag = thread}, {.form = form}));
    }
    ep.finish(batch);
  }
}

// The first sends race too, and any thread may read any other's completion.
void shared_endpoint(Side& side) {
  const Link link(side, {.threads = true});
  in_threads([&](size_t thread) { converse(link.node, link.ep, thread); });
}

struct Lane {
  explicit Lane(const Node& node) : cq(node.domain.get(), node.setup), ep(node, cq, *node.info) {}

  Cq cq;
  Endpoint ep;
};

void own_endpoints(Side& side) {
  const Node node(side, {.threads = true});
  std::deque<Lane> lanes;
  while (lanes.size() < thread_count) introduce(node, lanes.emplace_back(node).ep);
  // A thread that is done keeps driving its lane, since the peer may still need its last inject.
  std::atomic<size_t> running{thread_count};
  std::atomic<bool> both_done{false};
  in_threads([&](size_t thread) {
    converse(node, lanes[thread].ep, thread);
    const bool last = --running == 0;
    if (last) side.channel.send("done");
    for (Wait wait("the peer's threads"); !both_done; wait.pause()) {
      lanes[thread].cq.poll();
      if (last && side.channel.readable()) both_done = true;
    }
  });
  side.channel.receive();
}

}  // namespace

void add_thread_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm}, "threads_shared_endpoint", shared_endpoint);
  catalog.add({rdm}, "threads_own_endpoints", own_endpoints);
}

}  // namespace weft::fabtests
