// Counters on endpoints count each operation once, and nothing else.
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/lanes.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

constexpr uint64_t local_events = FI_SEND | FI_RECV | FI_READ | FI_WRITE;

// Events that are not named must not have been counted. A late surplus shows after the pause.
void expect_counts(const Node& node, std::map<uint64_t, uint64_t> counts) {
  for (int pass = 0; pass < 2; ++pass) {
    for (const auto& [event, counter] : node.counters) {
      const Note note(fi_tostr(&event, FI_TYPE_CQ_EVENT_FLAGS));
      counter.expect(counts[event]);
    }
    node.barrier();
    if (pass == 0) node.cq.settle();
  }
}

// A change may take a moment to show, and this one may lower the value.
void await_values(const Counter& counter, uint64_t value, uint64_t errors) {
  for (Wait wait("a counter to change"); counter.value() != value || counter.errors() != errors;)
    wait.pause();
}

void set_and_add(Side& side) {
  const Node node(side);
  const Counter counter(node.domain.get());
  constexpr uint64_t large = uint64_t{1} << 40;
  counter.expect(0);
  check_ok(fi_cntr_add(counter.get(), 3), "fi_cntr_add");
  check_ok(fi_cntr_add(counter.get(), large), "fi_cntr_add");
  counter.expect(large + 3);
  check_ok(fi_cntr_adderr(counter.get(), 2), "fi_cntr_adderr");
  counter.expect(large + 3, 2);
  check_ok(fi_cntr_set(counter.get(), 7), "fi_cntr_set");
  await_values(counter, 7, 2);
  check_ok(fi_cntr_seterr(counter.get(), 1), "fi_cntr_seterr");
  await_values(counter, 7, 1);
  for (uint64_t reached : {0, 6, 7})
    check_ok(fi_cntr_wait(counter.get(), reached, 0), "a wait that is over");
  for (int timeout : {0, 5}) {
    check_status(fi_cntr_wait(counter.get(), 8, timeout), -FI_ETIMEDOUT, "a wait in vain");
  }
  counter.expect(7, 1);
}

// One thread waits, and the others add. Then an error ends a wait that nothing else would; it is
// repeated, since only a change during the wait counts.
void adding_threads(Side& side) {
  const Node node(side, {.threads = true});
  const Counter counter(node.domain.get());
  constexpr uint64_t each = 1000;
  in_threads([&](size_t thread) {
    if (thread == 0) return counter.wait((thread_count - 1) * each);
    for (uint64_t i = 0; i < each; ++i) check_ok(fi_cntr_add(counter.get(), 1), "fi_cntr_add");
  });
  std::atomic<bool> woken{false};
  in_threads([&](size_t thread) {
    if (thread == 0) {
      check_status(fi_cntr_wait(counter.get(), thread_count * each, milliseconds_left()),
                   -FI_EAVAIL, "a wait that meets an error");
      woken = true;
    }
    for (Wait wait("fi_cntr_wait to return"); thread == 1 && !woken; wait.pause()) {
      check_ok(fi_cntr_adderr(counter.get(), 1), "fi_cntr_adderr");
    }
  });
}

Steps counted_steps(const Node& node, bool silent) {
  Steps steps;
  for (size_t size : {size_t{0}, small_size, medium_size, large_size}) {
    for (Form form : {Form::plain, Form::msg, Form::inject}) {
      if (form == Form::inject && size > node.inject_size()) continue;
      steps.push_back({{.size = node.capped(size), .id = steps.size()},
                       {.form = form, .silent = silent},
                       {.silent = silent}});
    }
  }
  return steps;
}

// Reads and writes that a provider makes to move a large message are not the application's.
void count_messages(Side& side) {
  const bool datagram = side.flavor.datagram;
  const Link link(side, {.caps = datagram ? 0 : FI_RMA,
                         .counted = datagram ? FI_SEND | FI_RECV : local_events});
  check_status(fi_close(&link.node.counters.at(FI_SEND).get()->fid), -FI_EBUSY,
               "closing a bound counter");
  const Steps steps = counted_steps(link.node, false);
  const uint64_t event = link.client ? FI_SEND : FI_RECV;
  for (const Step& step : steps) link.deliver({step});
  expect_counts(link.node, {{event, steps.size()}});
  if (datagram || side.flavor.connected) return;
  link.deliver(steps, Arrival::unexpected);
  expect_counts(link.node, {{event, 2 * steps.size()}});
}

// No completion is asked for: once the count is reached, the data is there.
void count_accesses(Side& side) {
  const Link link(side, {.caps = FI_RMA,
                         .selective = true,
                         .op_flags = FI_DELIVERY_COMPLETE,
                         .counted = local_events});
  const size_t widest = std::min(link.node.info->tx_attr->rma_iov_limit, size_t{3});
  uint64_t count = 0;
  for (const Step& step : counted_steps(link.node, true)) {
    if (step.message.size == 0) continue;
    const Target target(link.node,
                        split(step.message.size, step.send.form == Form::msg ? widest : 1));
    const Windows remote = target.trade();
    Post post = step.send;
    if (post.form == Form::msg) post.flags = FI_DELIVERY_COMPLETE;
    ++count;
    for (uint64_t direction : {FI_WRITE, FI_READ}) {
      const Posted transfer = link.ep.access(direction, step.message, remote, post);
      link.node.counters.at(direction).wait(count);
      link.ep.finish(transfer);
      link.node.barrier();
      target.buffer.verify(step.message.id, step.message.size);
      post = {.form = post.form == Form::msg ? Form::msg : Form::plain, .silent = true};
    }
  }
  expect_counts(link.node, {{FI_WRITE, count}, {FI_READ, count}});
}

void count_atomics(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC, .selective = true, .counted = local_events});
  const Target target(link.node, {8});
  const Windows remote = target.trade();
  const Post silent{.silent = true};
  std::deque<AtomicCall> calls;
  for (const Atomic& atomic : {atomic_add, fetch_add, compare_swap, fetch_add}) {
    calls.emplace_back(link.ep, atomic, remote, 1, 0, silent);
  }
  const Post inject{.form = Form::inject};
  calls.emplace_back(link.ep, atomic_add, remote, 1, 0,
                     link.node.inject_size() < 8 ? silent : inject);
  expect_counts(link.node, {{FI_WRITE, 2}, {FI_READ, 3}});
}

// Any thread's read may be the one that counts another's operation.
void count_in_threads(Side& side) {
  const Link link(side, {.threads = true, .counted = FI_SEND | FI_RECV});
  std::atomic<uint64_t> count{0};
  in_threads([&](size_t thread) { count += converse(link.ep, link.ep, thread, 5); });
  expect_counts(link.node, {{FI_SEND, count}, {FI_RECV, count}});
}

// A truncated and a canceled receive are errors, and not successes too.
void count_failed_receives(Side& side) {
  const Link link(side, {.counted = FI_SEND | FI_RECV});
  const Batch batch =
      link.post({{{.size = 100}, {}, {.segments = Segments{10}}}}, Arrival::expected);
  if (link.client) {
    link.ep.finish(batch);
    return link.node.counters.at(FI_SEND).expect(1);
  }
  const Counter& counter = link.node.counters.at(FI_RECV);
  counter.expect(0, 1);
  link.node.cq.wait(batch.front()->operation, FI_ETRUNC);
  const Posted receive = link.ep.receive({.size = 10});
  check_ok(fi_cancel(&link.ep.handle(), receive->operation.context()), "fi_cancel");
  link.node.cq.wait(receive->operation, FI_ECANCELED);
  counter.expect(0, 2);
}

// Moves messages with nothing but `counter`, which counts both directions, to drive progress.
void trade_by_counter(const Endpoint& ep, const Counter& counter) {
  const Node& node = ep.node();
  const Steps steps = counted_steps(node, true);
  Batch batch;
  for (uint64_t direction : {FI_RECV, FI_SEND}) {
    for (const Step& step : steps) {
      batch.push_back(
          ep.prepare(direction, step.message, direction == FI_SEND ? step.send : step.receive));
      ssize_t status = 0;
      for (Wait wait("room to post"); (status = ep.try_post(*batch.back())) == -FI_EAGAIN;
           wait.pause())
        counter.value();
      check_ok(status, "the post");
    }
  }
  node.side.client ? counter.wait(batch.size()) : counter.expect(batch.size());
  node.side.channel.send("counted");
  for (Wait wait("the peer's count"); !node.side.channel.readable(); wait.pause()) counter.value();
  node.side.channel.receive();
  ep.finish(batch);
}

// OpenSHMEM does this, though fi_endpoint(3) has counters bound first.
void bind_after_enable(Side& side) {
  const Node node(side, {.selective = true});
  const Counter counter(node.domain.get());
  const Endpoint ep = linked_endpoint(node);
  check_ok(fi_ep_bind(ep.get(), &counter.get()->fid, FI_SEND | FI_RECV), "binding a counter");
  node.barrier();
  trade_by_counter(ep, counter);
}

void counter_without_cq(Side& side) {
  const Node node(side);
  const Counter counter(node.domain.get());
  Endpoint ep(node, node.cq, node.open_unbound_endpoint(*node.info));
  check_ok(fi_ep_bind(ep.get(), &node.av->fid, 0), "binding an AV");
  check_ok(fi_ep_bind(ep.get(), &counter.get()->fid, FI_SEND | FI_RECV), "binding a counter");
  check_ok(fi_enable(ep.get()), "fi_enable");
  introduce(node, ep);
  trade_by_counter(ep, counter);
}

}  // namespace

void add_counter_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, msg}, "counter_values", set_and_add, solo);
  catalog.add({rdm}, "counter_threads", adding_threads, solo);
  catalog.add({tagged, untagged, dgram, msg}, "counter_messages", count_messages);
  catalog.add({rdm, own_keys, msg}, "counter_rma", count_accesses);
  catalog.add({rdm, msg}, "counter_atomics", count_atomics);
  catalog.add({rdm}, "counter_posting_threads", count_in_threads);
  catalog.add({rdm}, "counter_failed_receives", count_failed_receives);
  catalog.add({rdm}, "counter_after_enable", bind_after_enable);
  catalog.add({rdm}, "counter_without_cq", counter_without_cq);
}

}  // namespace weft::fabtests
