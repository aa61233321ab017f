// One-sided operations at the edges: promised orders, refused calls, and endpoints that close.
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::fabtests {
namespace {

// A small write follows a large operation on the same bytes, and must not overtake it.
void write_after(Side& side, uint64_t direction, uint64_t order, size_t fi_ep_attr::*limit) {
  const Link link(side, flushable(side, {.caps = FI_RMA, .order = order}));
  const size_t size = std::min(link.node.capped(large_size), link.node.info->ep_attr->*limit);
  if (size < small_size) return check(direction == FI_READ, "ordered writes have ordered data");
  Target target(link.node, {size});
  if (direction == FI_READ) target.buffer.fill(1);
  const Windows remote = target.trade();
  const size_t tail = size - small_size;
  Batch batch;
  if (link.client) {
    batch.push_back(link.ep.access(direction, {size, 1}, remote));
    batch.push_back(link.ep.access(FI_WRITE, {small_size, 2}, slice(remote, tail, small_size)));
  }
  link.ep.finish(batch);
  link.flush();
  if (link.client) return;
  const std::string bytes = target.buffer.load();
  verify_pattern(bytes.data(), tail, 1);
  verify_pattern(&bytes[tail], small_size, 2);
}

// SmallVector providers order writes after reads, so that is checked only where it is offered.
void write_order(Side& side) {
  write_after(side, FI_WRITE, FI_ORDER_RMA_WAW, &fi_ep_attr::max_order_waw_size);
  if (!offered(side, {.caps = FI_RMA, .order = FI_ORDER_RMA_WAR})) return;
  write_after(side, FI_READ, FI_ORDER_RMA_WAR, &fi_ep_attr::max_order_war_size);
}

// Nothing that is refused may reach the target or the CQ.
void refused_accesses(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_RMA}));
  link.greet();
  const fi_tx_attr& limits = *link.node.info->tx_attr;
  const Target target(link.node, {limits.inject_size + 100});
  const Windows remote = target.trade();
  const auto refuse = [&](uint64_t direction, size_t size, Post post, const char* what) {
    if (post.remote.empty()) post.remote = slice(remote, 0, size);
    check_refused(link.ep.try_post(*link.ep.prepare(direction, {size}, post)), what);
  };
  refuse(FI_WRITE, limits.inject_size + 1, {.form = Form::inject}, "an oversized inject");
  refuse(FI_WRITE, limits.inject_size + 1, {.form = Form::msg, .flags = FI_INJECT},
         "an oversized write with FI_INJECT");
  for (uint64_t direction : {FI_WRITE, FI_READ}) {
    const Segments local(limits.iov_limit + 1, 1);
    const Windows scattered(limits.rma_iov_limit + 1, slice(remote, 0, 1).front());
    refuse(direction, local.size(), {.form = Form::msg, .segments = local},
           "an access beyond iov_limit");
    refuse(direction, scattered.size(), {.form = Form::msg, .remote = scattered},
           "an access beyond rma_iov_limit");
    if (!link.node.av) continue;
    refuse(direction, 1, {.address = link.ep.peer + 1000}, "an address that is not in the AV");
  }
  link.flush();
  target.buffer.verify(0, 0);
}

// The server makes no call while the client posts, and then one of them closes its endpoint. The
// client's close discards its operations; after the server's, each must end in one way or another.
void close_under_way(Side& side, bool client_closes) {
  const Note note(client_closes ? "the initiator closes" : "the target closes");
  Link link(side, {.caps = FI_RMA | FI_ATOMIC});
  link.greet();
  const size_t size = link.node.capped(large_size);
  const Target target(link.node, {size, 8});
  const Windows remote = target.trade();
  side.channel.exchange("no more calls");
  Batch batch;
  std::deque<AtomicCall> atomics;
  for (uint64_t direction : {FI_READ, FI_WRITE}) {
    if (!link.client) break;
    atomics.emplace_back(link.ep, fetch_add, Windows{remote.back()}, 1);
    batch.push_back(link.ep.access(direction, {size, 1}, {remote.front()}));
  }
  side.channel.exchange("posted");
  if (link.client == client_closes) link.ep.close();
  link.node.cq.settle();
  for (AtomicCall& call : atomics) {
    client_closes ? call.operation.set_pending(false)
                  : void(link.node.cq.wait_any_status(call.operation));
  }
  for (const Posted& transfer : batch) {
    if (!client_closes) link.node.cq.wait_any_status(transfer->operation);
    transfer->buffer.verify_guards();
  }
  forget(batch);
  link.node.barrier();
  link.ep.close();
  target.buffer.verify_guards();
}

void closing_endpoints(Side& side) {
  for (bool client_closes : {true, false}) close_under_way(side, client_closes);
}

}  // namespace

void add_rma_limit_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, own_keys, msg}, "rma_order", write_order);
  catalog.add({rdm, own_keys, msg}, "rma_refused", refused_accesses);
  catalog.add({rdm, own_keys}, "rma_close", closing_endpoints);
}

}  // namespace weft::fabtests
