// A waiter sleeps, and wakes for everything that its operation needs.
#include <poll.h>

#include <ctime>
#include <functional>
#include <thread>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

// Long enough that the other side is most likely asleep by the end. Nothing depends on it.
void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

// A wait with this timeout ends in time only if something wakes it.
int past_the_deadline() { return milliseconds_left() + 100; }

void sleep_on_descriptor(const Node& node, fid& object, int timeout_ms) {
  pollfd request{.fd = -1, .events = POLLIN};
  check_ok(fi_control(&object, FI_GETWAIT, &request.fd), "FI_GETWAIT");
  fid* objects[] = {&object};
  const int status = fi_trywait(node.fabric.get(), objects, 1);
  if (status == -FI_EAGAIN) return;
  check_ok(status, "fi_trywait");
  poll(&request, 1, timeout_ms);
  check((request.revents & POLLNVAL) == 0, "the descriptor is open");
}

// One way to wait: on the CQ or on a counter, inside libfabric or in poll(2).
struct Manner {
  bool counter;
  fi_wait_obj object;
  bool descriptor = false;

  Setup setup() const {
    if (!counter) return {.cq_wait = object};
    return {.counted = FI_SEND | FI_RECV, .counter_wait = object};
  }

  // Sleeps at most once, for a completion or else for the counter of `event` to reach `count`.
  void sleep(const Node& node, uint64_t event, uint64_t count, int timeout_ms) const {
    if (!counter && !descriptor) return void(node.cq.block(timeout_ms));
    if (!counter) {
      sleep_on_descriptor(node, node.cq.get()->fid, timeout_ms);
      return node.cq.poll();
    }
    const Counter& counted = node.counters.at(event);
    if (descriptor) {
      if (counted.value() < count) sleep_on_descriptor(node, counted.get()->fid, timeout_ms);
      return;
    }
    const int status = fi_cntr_wait(counted.get(), count, timeout_ms);
    if (status != -FI_ETIMEDOUT) check_ok(status, "fi_cntr_wait");
  }

  // `transfer` is the one that makes `count` in its direction.
  void await(const Node& node, const Transfer& transfer, uint64_t count) const {
    while (counter ? node.counters.at(transfer.direction).value() < count
                   : transfer.operation.pending()) {
      sleep(node, transfer.direction, count, past_the_deadline());
      check_deadline("a wake-up");
    }
  }
};

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// The whole process counts, with any threads of the provider's. Load cannot make a sleeper busy,
// but an emulator can charge it for a stall, so a miss gets a longer try.
void check_sleeps(const std::function<void(int timeout_ms)>& wait) {
  for (int period_ms = 25; period_ms <= 800; period_ms *= 2) {
    const double period = period_ms * 1e-3;
    const double cpu_before = cpu_seconds();
    int waits = 0;
    for (const double end = now_seconds() + period; now_seconds() < end; ++waits) wait(period_ms);
    if (cpu_seconds() - cpu_before < period / 10 && waits < 10) return;
  }
  fail("a wait for nothing keeps a CPU busy, or keeps returning early");
}

// The first message needs a connection, and the large ones a rendezvous, which one side at a time
// enters late. Then there is nothing more to wait for.
void wake_and_sleep(Side& side, const Manner& manner) {
  const Link link(side, manner.setup());
  const uint64_t direction = link.client ? FI_SEND : FI_RECV;
  const bool buffered = !side.flavor.connected && !side.flavor.datagram;
  uint64_t count = 0;
  for (size_t size : {small_size, large_size, large_size}) {
    const Message message{.size = link.node.capped(size), .id = ++count};
    const bool late = link.client != (buffered && count == 3);
    Posted transfer = late ? nullptr : link.ep.start(direction, message);
    side.channel.exchange("posted");
    if (late) nap();
    if (late) transfer = link.ep.start(direction, message);
    manner.await(link.node, *transfer, count);
    link.ep.finish(transfer);
    link.node.barrier();
  }
  check_sleeps([&](int timeout_ms) { manner.sleep(link.node, direction, count + 1, timeout_ms); });
}

template <bool counter, fi_wait_obj object, bool descriptor = false>
void wait_by(Side& side) {
  wake_and_sleep(side, {counter, object, descriptor});
}

// The counter shows that an entry is queued, without reading it.
void trywait_with_entries(Side& side) {
  const Link link(side, {.cq_wait = FI_WAIT_FD, .counted = FI_RECV});
  const Posted receive = link.client ? nullptr : link.ep.receive({.size = small_size});
  side.channel.exchange("posted");
  if (link.client) return link.ep.finish(link.ep.send({.size = small_size}));
  link.node.counters.at(FI_RECV).expect(1);
  fid* queue = &link.node.cq.get()->fid;
  check_status(fi_trywait(link.node.fabric.get(), &queue, 1), -FI_EAGAIN,
               "fi_trywait on a CQ with an entry");
  link.ep.finish(receive);
}

// Another thread's calls go ahead while one sleeps, and wake it with entries that no traffic
// announces: a receive that finds its message waiting, and a canceled one.
void woken_by_a_thread(Side& side) {
  const Link link(side, {.threads = true, .cq_wait = FI_WAIT_UNSPEC});
  if (link.client) link.ep.finish(link.ep.send({.size = small_size}));
  link.node.barrier();
  if (link.client) return;
  link.node.cq.settle();
  for (int error : {0, FI_ECANCELED}) {
    const Posted receive = link.ep.prepare(FI_RECV, {.size = small_size});
    in_threads([&](size_t thread) {
      while (thread == 0 && !link.node.cq.block(past_the_deadline())) check_deadline("a wake-up");
      if (thread != 1) return;
      nap();
      check_ok(link.ep.try_post(*receive), "the post");
      if (error) check_ok(fi_cancel(&link.ep.handle(), receive->operation.context()), "fi_cancel");
    });
    check_deadline("a wake-up");
    link.node.cq.wait(receive->operation, error);
  }
}

// Sleeps at most once. True if an event is waiting, which it leaves in the queue.
bool sleep_on_eq(const Node& node, int timeout_ms) {
  alignas(fi_eq_cm_entry) char entry[1024];
  uint32_t type = 0;
  if (node.setup.eq_wait != FI_WAIT_FD) {
    return fi_eq_sread(node.eq.get(), &type, entry, sizeof entry, timeout_ms, FI_PEEK) !=
           -FI_EAGAIN;
  }
  sleep_on_descriptor(node, node.eq->fid, timeout_ms);
  return fi_eq_read(node.eq.get(), &type, entry, sizeof entry, FI_PEEK) != -FI_EAGAIN;
}

void await_event(const Node& node) {
  for (bool found = false; !found; check_deadline("a wake-up"))
    found = sleep_on_eq(node, past_the_deadline());
}

// Each side learns of each step of a connection from its EQ alone.
template <fi_wait_obj object>
void wait_for_events(Side& side) {
  const Node node(side, {.eq_wait = object});
  const Fid<fid_pep> listener = side.client ? nullptr : start_listening(node);
  const std::string name = side.channel.exchange(listener ? name_of(listener->fid) : "");
  if (listener) await_event(node);
  nap();
  const Endpoint ep = listener ? accept_one(node, *listener) : connect_one(node, name);
  await_event(node);
  expect_event(node, FI_CONNECTED, ep.handle());
  check_sleeps([&](int timeout_ms) { check(!sleep_on_eq(node, timeout_ms), "the EQ is empty"); });
  node.barrier();
}

// A progress thread sleeps too.
void idle_progress(Side& side) {
  const Link link(side, {.auto_progress = true});
  link.greet();
  check_sleeps([](int timeout_ms) { poll(nullptr, 0, timeout_ms); });
}

}  // namespace

void add_waiting_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, dgram, msg}, "wait_cq", wait_by<false, FI_WAIT_UNSPEC>);
  catalog.add({rdm}, "wait_cq_fd", wait_by<false, FI_WAIT_FD>);
  catalog.add({rdm, dgram, msg}, "wait_cq_poll", wait_by<false, FI_WAIT_FD, true>);
  catalog.add({rdm, msg}, "wait_counter", wait_by<true, FI_WAIT_UNSPEC>);
  catalog.add({rdm, msg}, "wait_counter_poll", wait_by<true, FI_WAIT_FD, true>);
  catalog.add({rdm}, "wait_trywait", trywait_with_entries);
  catalog.add({rdm}, "wait_threads", woken_by_a_thread);
  catalog.add({msg}, "wait_eq", wait_for_events<FI_WAIT_UNSPEC>);
  catalog.add({msg}, "wait_eq_poll", wait_for_events<FI_WAIT_FD>);
  catalog.add({rdm}, "auto_progress_idle", idle_progress);
}

}  // namespace weft::fabtests
