// FI_RMA_EVENT: the target counts what is done to its memory, and learns of it in no other way.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::fabtests {
namespace {

constexpr uint64_t event_caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT;

// Once the counter has moved, the whole write is there. `count` is what it must move to.
void write_and_count(const Link& link, const Target& target, const Counter& counter, Form form,
                     uint64_t count) {
  const Message message{.size = target.buffer.size(), .id = count};
  const Windows remote = target.trade();
  if (link.client) {
    link.ep.finish(link.ep.access(FI_WRITE, message, remote, {.form = form}));
  } else {
    counter.wait(count);
    target.buffer.verify(message.id, message.size);
  }
  link.node.barrier();
}

void endpoint_events(Side& side) {
  const Link link(side, {.caps = event_caps, .counted = FI_REMOTE_READ | FI_REMOTE_WRITE});
  const Node& node = link.node;
  const Counter& writes = node.counters.at(FI_REMOTE_WRITE);
  const size_t size = node.capped(large_size);
  const Target word(node, {8});
  const Target wide(node, split(size, std::min(node.info->tx_attr->rma_iov_limit, size_t{2})));
  write_and_count(link, word, writes, Form::inject, 1);
  write_and_count(link, word, writes, Form::plain, 2);
  write_and_count(link, wide, writes, Form::msg, 3);
  const Windows remote_word = word.trade();
  const Windows remote_wide = wide.trade();
  if (link.client) {
    link.ep.finish(link.ep.access(FI_READ, {size, 3}, remote_wide, {.form = Form::msg}));
    for (const Atomic& atomic : {atomic_add, fetch_add, compare_swap}) {
      AtomicCall(link.ep, atomic, remote_word, 1).finish();
    }
  }
  link.deliver({{{.size = size}}});
  node.barrier();
  node.cq.settle();
  writes.expect(link.client ? 0 : 4);
  node.counters.at(FI_REMOTE_READ).expect(link.client ? 0 : 3);
}

// A region with a counter of its own.
struct Watched {
  Watched(const Node& node, size_t size) : counter(node.domain.get()), target(node, {size}) {
    check_ok(skip_if_unsupported(
                 fi_mr_bind(target.regions.front().get(), &counter.get()->fid, FI_REMOTE_WRITE),
                 "a counter on a region"),
             "fi_mr_bind");
  }

  Counter counter;
  Target target;
};

// Each region counts its own writes and atomics, and no reads.
void region_events(Side& side) {
  const Link link(side, {.caps = event_caps});
  const Watched word(link.node, 8);
  const Watched block(link.node, link.node.capped(large_size));
  write_and_count(link, word.target, word.counter, Form::inject, 1);
  write_and_count(link, block.target, block.counter, Form::plain, 1);
  write_and_count(link, word.target, word.counter, Form::msg, 2);
  const Windows remote = word.target.trade();
  if (link.client) {
    link.ep.finish(link.ep.access(FI_READ, {8, 2}, remote));
    AtomicCall(link.ep, atomic_add, remote, 1).finish();
    AtomicCall(link.ep, fetch_add, remote, 1).finish();
    AtomicCall(link.ep, {Family::fetch, FI_ATOMIC_READ}, remote, 0).finish();
  }
  link.node.barrier();
  link.node.cq.settle();
  word.counter.expect(link.client ? 0 : 4);
  block.counter.expect(link.client ? 0 : 1);
  check_status(fi_close(&word.counter.get()->fid), -FI_EBUSY, "closing a region's counter");
}

}  // namespace

void add_rma_event_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, own_keys}, "rma_event_endpoint", endpoint_events);
  catalog.add({rdm, own_keys}, "rma_event_region", region_events);
}

}  // namespace weft::fabtests
