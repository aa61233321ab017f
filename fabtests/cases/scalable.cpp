// Scalable endpoints: one address, and several contexts that a sender can name.
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/lanes.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

constexpr int context_bits = 2;
constexpr int context_count = 1 << context_bits;
static_assert(context_count == thread_count);

Endpoint open_context(const Node& node, const Cq& cq, fid_ep* parent, int index, uint64_t kind) {
  Fid<fid_ep> context = open_fid<fid_ep>("opening a context", [&](auto** opened) {
    return kind == FI_TRANSMIT ? fi_tx_context(parent, index, nullptr, opened, nullptr)
                               : fi_rx_context(parent, index, nullptr, opened, nullptr);
  });
  check_ok(fi_ep_bind(context.get(), &cq.get()->fid, kind), "binding a CQ");
  check_ok(fi_enable(context.get()), "enabling a context");
  return {node, cq, std::move(context)};
}

// The transmit and the receive context of one index, and their CQ.
struct ContextPair {
  ContextPair(const Node& node, fid_ep* parent, int index)
      : cq(node.domain.get(), node.setup),
        tx(open_context(node, cq, parent, index, FI_TRANSMIT)),
        rx(open_context(node, cq, parent, index, FI_RECV)) {}

  Cq cq;
  Endpoint tx;
  Endpoint rx;
};

struct Scalable {
  Scalable(Side& side, uint64_t caps, bool threads = false)
      : node(side,
             {.caps = FI_NAMED_RX_CTX | caps, .threads = threads, .context_bits = context_bits}),
        ep(open_fid<fid_ep>("fi_scalable_ep", [&](auto** opened) {
          return fi_scalable_ep(node.domain.get(), node.info.get(), opened, nullptr);
        })) {
    check_ok(fi_scalable_ep_bind(ep.get(), &node.av->fid, 0), "fi_scalable_ep_bind");
    for (int i = 0; i < context_count; ++i)
      queues.push_back(&pairs.emplace_back(node, ep.get(), i).cq);
    check_ok(fi_enable(ep.get()), "fi_enable");
    peer = node.insert(node.exchange(name_of(ep->fid)));
    for (int i = 0; i < context_count; ++i) pairs[i].tx.peer = named(i);
    node.barrier();
  }
  ~Scalable() { barrier_on(node.side, queues); }

  fi_addr_t named(int index) const { return fi_rx_addr(peer, index, context_bits); }

  // Any of this side's contexts may be what the peer is waiting for.
  void drive(const Operation& operation) const {
    for (Wait wait("a completion"); operation.pending(); wait.pause()) {
      for (const Cq* cq : queues) cq->poll();
    }
  }

  const Node node;
  const Fid<fid_ep> ep;
  std::deque<ContextPair> pairs;
  Queues queues;
  fi_addr_t peer;
};

// Every transmit context sends to every receive context. Nothing but the name tells them apart.
void named_contexts(Side& side) {
  const Scalable scalable(side, 0);
  const Endpoint& any = scalable.pairs.front().tx;
  for (int shift = 0; shift < context_count; ++shift) {
    const auto message = [&](int to) -> Message {
      const uint64_t id = shift * context_count + to;
      return {.size = scalable.node.capped(id % 3 ? small_size : large_size), .id = id};
    };
    Batch batch;
    for (int to = context_count; to-- > 0;)
      batch.push_back(scalable.pairs[to].rx.receive(message(to)));
    for (int to = 0; to < context_count; ++to) {
      const Endpoint& tx = scalable.pairs[(to + shift) % context_count].tx;
      batch.push_back(tx.send(message(to), {.address = scalable.named(to)}));
    }
    for (const Posted& transfer : batch) scalable.drive(transfer->operation);
    any.finish(batch);
    barrier_on(side, scalable.queues);
  }
}

void scalable_limits(Side& side) {
  const Scalable scalable(side, 0);
  fid_ep* const ep = scalable.ep.get();
  fid_ep* context = nullptr;
  check_refused(fi_tx_context(ep, context_count, nullptr, &context, nullptr),
                "a transmit context beyond the count");
  check_refused(fi_rx_context(ep, context_count, nullptr, &context, nullptr),
                "a receive context beyond the count");
  check_status(fi_close(&ep->fid), -FI_EBUSY, "closing an endpoint with open contexts");
}

// All contexts reach the same memory.
void scalable_access(Side& side) {
  const Scalable scalable(side, FI_RMA | FI_ATOMIC);
  Target target(scalable.node, {8});
  target.buffer.store(to_bytes(uint64_t{0}));
  const Windows remote = target.trade();
  uint64_t sum = 0;
  for (const ContextPair& pair : scalable.pairs) {
    const AtomicCall add(pair.tx, fetch_add, remote, 1);
    scalable.drive(add.operation);
    check_eq(add.fetched(), sum++, "the value fetched");
    const Posted read = pair.tx.access(FI_READ, {8}, remote);
    scalable.drive(read->operation);
    check_ok(-read->operation.entry().err, "the read");
    check_bytes(read->buffer.load(), to_bytes(sum), "the value read");
  }
  barrier_on(side, scalable.queues);
}

// Each thread has a pair of contexts, and reads only their CQ.
void scalable_threads(Side& side) {
  const Scalable scalable(side, 0, true);
  in_lanes(side, scalable.queues, [&](size_t thread) {
    converse(scalable.pairs[thread].tx, scalable.pairs[thread].rx, thread, 5);
  });
}

}  // namespace

void add_scalable_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged, untagged}, "scalable", named_contexts);
  catalog.add({rdm}, "scalable_limits", scalable_limits);
  catalog.add({rdm}, "scalable_rma", scalable_access);
  catalog.add({rdm}, "scalable_threads", scalable_threads);
}

}  // namespace weft::fabtests
