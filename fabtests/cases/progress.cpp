// FI_PROGRESS_AUTO: an operation completes while the other side makes no libfabric call.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::fabtests {
namespace {

// First the receiver is away, from before any connection exists, and then the sender.
void unattended_messages(Side& side) {
  const Link link(side, {.auto_progress = true});
  for (bool sender_waits : {true, false}) {
    const Message message{.size = link.node.capped(large_size), .id = sender_waits};
    Posted transfer = link.client ? nullptr : link.ep.receive(message);
    side.channel.exchange("posted");
    if (link.client) transfer = link.ep.send(message);
    if (link.client == sender_waits) link.ep.finish(transfer);
    side.channel.exchange("one side is done");
    if (link.client != sender_waits) link.ep.finish(transfer);
  }
}

void unattended_target(Side& side) {
  const Link link(
      side, {.caps = FI_RMA | FI_ATOMIC, .op_flags = FI_DELIVERY_COMPLETE, .auto_progress = true});
  const size_t size = link.node.capped(large_size);
  Target target(link.node, {size, 8});
  target.buffer.store(std::string(size, guard_byte) + to_bytes(uint64_t{40}));
  const Windows remote = target.trade();
  side.channel.exchange("no more calls");
  if (link.client) {
    check_eq(AtomicCall(link.ep, fetch_add, {remote.back()}, 2).fetched(), 40, "the value fetched");
    check_eq(AtomicCall(link.ep, compare_swap, {remote.back()}, 7, 42).fetched(), 42, "the sum");
    for (uint64_t direction : {FI_WRITE, FI_READ}) {
      link.ep.finish(link.ep.access(direction, {size, 1}, {remote.front()}));
    }
  }
  side.channel.exchange("done");
}

// The application asks for no locking between its own threads, and still races with the provider's.
void busy_with_progress(Side& side) {
  const Node node(side, {.auto_progress = true});
  for (int round = 0; round < 3; ++round) {
    const Endpoint ep = linked_endpoint(node);
    Batch batch;
    for (uint64_t id = 0; id < 50; ++id) {
      const Message message{.size = node.capped(id % 10 == 9 ? 40'000 : id), .id = id};
      batch.push_back(ep.receive(message));
      batch.push_back(ep.send(message));
    }
    ep.finish(batch);
    side.channel.exchange("done");
    fi_addr_t peer = ep.peer;
    check_ok(fi_av_remove(node.av.get(), &peer, 1, 0), "fi_av_remove");
  }
}

}  // namespace

void add_progress_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, msg}, "auto_progress_messages", unattended_messages);
  catalog.add({rdm, own_keys}, "auto_progress_target", unattended_target);
  catalog.add({rdm}, "auto_progress_thread", busy_with_progress);
}

}  // namespace weft::fabtests
