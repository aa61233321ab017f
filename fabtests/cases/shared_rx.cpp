// One shared receive context on the server, serving several endpoints.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

constexpr size_t connection_count = thread_count;

// The client's endpoints are ordinary ones.
struct Star {
  // Threads send without waiting to hear that receives are posted.
  Star(Side& side, size_t wanted_depth, bool threads = false)
      : client(side.client),
        node(side, {.late_receives = threads && side.flavor.connected,
                    .threads = threads,
                    .shared_rx = !client}) {
    const size_t mine = std::min(wanted_depth, node.info->rx_attr->size);
    depth = std::min(mine, from_bytes<size_t>(node.exchange(to_bytes(mine))));
    if (!client) context = std::make_unique<Endpoint>(open_shared_rx(node, depth));
    endpoints = linked_endpoints(node, connection_count, context.get());
  }
  ~Star() { node.barrier(); }

  Batch post_receives(size_t count, size_t id_limit) const {
    constexpr Form forms[] = {Form::plain, Form::vectored, Form::msg};
    Batch batch;
    while (batch.size() < count) {
      batch.push_back(context->receive(numbered(id_limit), {.form = forms[batch.size() % 3]}));
    }
    return batch;
  }

  // Messages 0 to count - 1, dealt round the first `width` endpoints.
  void send_round(size_t count, size_t width) const {
    Batch batch;
    for (uint64_t id = 0; id < count; ++id)
      batch.push_back(endpoints[id % width].send(numbered(id)));
    endpoints.front().finish(batch);
  }

  // Each connection's messages must take buffers in the order in which those were posted.
  // Datagrams have no order.
  void finish_round(const Batch& receives, size_t width) const {
    std::vector<uint64_t> taken(width);
    std::vector<unsigned> seen(receives.size());
    for (const Posted& receive : receives) {
      const uint64_t id = context->identify(receive);
      check(++seen.at(id) == 1, "no message arrives twice");
      if (node.side.flavor.datagram) continue;
      check_eq(id / width, taken[id % width]++, "the message's place on its connection");
    }
  }

  void round(size_t count, size_t width) const {
    const Batch receives = client ? Batch() : post_receives(count, count);
    node.barrier();
    client ? send_round(count, width) : finish_round(receives, width);
  }

  const bool client;
  const Node node;
  size_t depth;
  std::unique_ptr<Endpoint> context;
  std::vector<Endpoint> endpoints;
};

void several_endpoints(Side& side) {
  const Star star(side, 64);
  for (int round = 0; round < 4; ++round) star.round(star.depth, connection_count);
  // An endpoint that shares its receive side still sends for itself.
  for (const Endpoint& ep : star.endpoints) {
    const Posted receive = star.client ? ep.receive(numbered(1)) : nullptr;
    star.node.barrier();
    star.client ? ep.finish(receive) : ep.finish(ep.send(numbered(1)));
  }
}

void srx_busy_close(Side& side) {
  const Star star(side, 16);
  if (!star.client) {
    check_status(fi_close(&star.context->handle()), -FI_EBUSY, "closing a bound shared context");
  }
  star.round(star.depth, connection_count);
}

// Posted buffers belong to the context, so they outlast any one endpoint.
void endpoint_closes(Side& side) {
  Star star(side, 16);
  const Batch receives = star.client ? Batch() : star.post_receives(star.depth, star.depth);
  star.node.barrier();
  star.endpoints.pop_back();
  star.node.barrier();
  star.node.cq.settle();
  const size_t width = star.endpoints.size();
  star.client ? star.send_round(star.depth, width) : star.finish_round(receives, width);
}

// Threads post while others read the CQ, which frees contexts as fast as they are allocated.
void posting_threads(Side& side) {
  const Star star(side, 64, true);
  const size_t window = std::max(size_t{1}, star.depth / thread_count);
  constexpr size_t rounds = 25;
  const size_t total = thread_count * rounds * window;
  std::vector<std::atomic<unsigned>> arrivals(total);
  in_threads([&](size_t thread) {
    for (size_t round = 0; round < rounds; ++round) {
      if (star.client) {
        const Endpoint& ep = star.endpoints[thread];
        Batch sends;
        for (size_t i = 0; i < window; ++i) {
          sends.push_back(ep.send(numbered((thread * rounds + round) * window + i)));
        }
        ep.finish(sends);
      } else {
        for (const Posted& receive : star.post_receives(window, total - 1)) {
          ++arrivals[star.context->identify(receive)];
        }
      }
    }
  });
  if (star.client) return;
  for (const auto& count : arrivals) check_eq(count, 1, "the number of times a message arrived");
}

// Datagrams do not wait for receives, so the threads have posted before anything is sent.
void posting_threads_first(Side& side) {
  const Star star(side, 64, true);
  const size_t window = std::max(size_t{1}, star.depth / thread_count);
  std::vector<Batch> batches(thread_count);
  if (!star.client) {
    in_threads([&](size_t thread) {
      batches[thread] = star.post_receives(window, thread_count * window);
    });
  }
  star.node.barrier();
  if (star.client) return star.send_round(thread_count * window, connection_count);
  std::vector<std::atomic<unsigned>> arrivals(thread_count * window);
  in_threads([&](size_t thread) {
    for (const Posted& receive : batches[thread]) ++arrivals.at(star.context->identify(receive));
  });
  for (const auto& count : arrivals) check_eq(count, 1, "the number of times a message arrived");
}

// A provider may round the size up, or have no limit. Where it has one, the refusal is exactly
// -FI_EAGAIN, takes nothing, and ends once messages have made room.
void full_queue(Side& side) {
  const Star star(side, 16);
  constexpr size_t most = 2000;
  Batch receives;
  while (!star.client && receives.size() < most) {
    Posted receive = star.context->prepare(FI_RECV, numbered(most));
    const ssize_t status = star.context->try_post(*receive);
    if (status != 0) {
      check(receives.size() >= star.depth, "the context holds as many receives as its size");
      check_status(status, -FI_EAGAIN, "a post to a full context");
      break;
    }
    receives.push_back(std::move(receive));
  }
  const auto accepted = from_bytes<size_t>(star.node.exchange(to_bytes(receives.size())));
  star.client ? star.send_round(accepted, 1) : star.finish_round(receives, 1);
  star.round(star.depth, connection_count);
}

}  // namespace

void add_shared_rx_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged, untagged, dgram, msg, no_mr_local}, "srx_endpoints", several_endpoints);
  catalog.add({rdm, dgram, msg}, "srx_busy_close", srx_busy_close);
  catalog.add({rdm, dgram, msg}, "srx_endpoint_closes", endpoint_closes);
  catalog.add({tagged, untagged, msg}, "srx_threads", posting_threads);
  catalog.add({dgram}, "srx_threads", posting_threads_first);
  catalog.add({msg}, "srx_full", full_queue);
}

}  // namespace weft::fabtests
