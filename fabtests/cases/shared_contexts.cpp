// Shared contexts on FI_EP_RDM: matching across endpoints, and where completions go.
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/lanes.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

constexpr size_t sharer_count = 3;

// Tags decide, whichever endpoint a message came through and whenever it did.
void shared_matching(Side& side) {
  const Node node(side, {.shared_rx = true});
  const Endpoint context = open_shared_rx(node, node.info->rx_attr->size);
  const std::vector<Endpoint> endpoints = linked_endpoints(node, sharer_count, &context);
  const auto message = [&](uint64_t id) -> Message {
    return {.size = node.capped(id % 2 ? large_size : small_size), .id = id, .tag = id};
  };
  constexpr uint64_t count = 2 * sharer_count;
  for (Arrival arrival : both_arrivals) {
    Batch batch;
    const auto receive_backwards = [&] {
      for (uint64_t id = count; id-- > 0;) batch.push_back(context.receive(message(id)));
    };
    if (arrival == Arrival::expected) receive_backwards();
    node.barrier();
    for (uint64_t id = 0; id < count; ++id)
      batch.push_back(endpoints[id % sharer_count].send(message(id)));
    node.barrier();
    node.cq.settle();
    if (arrival == Arrival::unexpected) receive_backwards();
    context.finish(batch);
    node.barrier();
  }
}

// The context has no CQ, so a canceled receive is reported on that of an endpoint.
void shared_cancel(Side& side) {
  const Node node(side, {.shared_rx = true});
  const Endpoint context = open_shared_rx(node, 16);
  Endpoint ep(node, binding(context.handle()));
  ep.peer = node.insert(ep.name());
  const Posted canceled = context.receive(numbered(1));
  const Posted kept = context.receive(numbered(1));
  check_ok(fi_cancel(&context.handle(), canceled->operation.context()), "fi_cancel");
  node.cq.wait(canceled->operation, FI_ECANCELED);
  ep.finish(ep.send(numbered(1)));
  context.finish(kept);
  canceled->buffer.verify(0, 0);
}

// Only the CQ of the endpoint that a message is sent to is read.
void shared_rx_queues(Side& side) {
  const Node node(side, {.shared_rx = true});
  const Endpoint context = open_shared_rx(node, 16);
  std::deque<Lane> lanes;
  while (lanes.size() < sharer_count)
    introduce(node, lanes.emplace_back(node, binding(context.handle())).ep);
  for (const Lane& lane : lanes) {
    const Message message{.size = node.capped(large_size), .id = lane.ep.peer};
    const Posted receive = context.receive(message);
    lane.ep.finish(lane.ep.send(message));
    lane.ep.finish(receive);
    barrier_on(side, {&lane.cq});
  }
}

Fid<fid_stx> open_shared_tx(const Node& node) {
  return open_fid<fid_stx>("fi_stx_context", [&](auto** context) {
    return skip_if_unsupported(
        fi_stx_context(node.domain.get(), node.info->tx_attr, context, nullptr),
        "a shared transmit context");
  });
}

// Operations are posted to each endpoint, and complete on its own CQ.
void shared_tx_queues(Side& side) {
  const Node node(side, {.caps = FI_RMA, .shared_tx = true});
  const Fid<fid_stx> context = open_shared_tx(node);
  std::deque<Lane> lanes;
  while (lanes.size() < sharer_count)
    introduce(node, lanes.emplace_back(node, binding(context->fid)).ep);
  check_status(fi_close(&context->fid), -FI_EBUSY, "closing a bound shared context");
  Target target(node, {small_size});
  target.buffer.fill(9);
  const Windows remote = target.trade();
  // The context outlasts each endpoint.
  for (; !lanes.empty(); lanes.pop_back()) {
    const Endpoint& ep = lanes.back().ep;
    const Message message{.size = node.capped(large_size), .id = lanes.size()};
    const Posted receive = ep.receive(message);
    ep.finish(ep.send(message));
    ep.finish(receive);
    ep.finish(ep.access(FI_READ, {small_size, 9}, remote));
    barrier_on(side, {&ep.cq()});
  }
}

void shared_tx_threads(Side& side) {
  const Node node(side, {.threads = true, .shared_tx = true});
  const Fid<fid_stx> context = open_shared_tx(node);
  std::deque<Endpoint> endpoints;
  while (endpoints.size() < thread_count)
    introduce(node, endpoints.emplace_back(node, binding(context->fid)));
  in_threads([&](size_t thread) { converse(endpoints[thread], endpoints[thread], thread, 5); });
  node.barrier();
}

}  // namespace

void add_shared_context_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm}, "srx_matching", shared_matching);
  catalog.add({tagged, untagged}, "srx_cancel", shared_cancel, solo);
  catalog.add({rdm}, "srx_queues", shared_rx_queues);
  catalog.add({rdm}, "stx_queues", shared_tx_queues);
  catalog.add({rdm}, "stx_threads", shared_tx_threads);
}

}  // namespace weft::fabtests
