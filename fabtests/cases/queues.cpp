// Reading event and completion queues: empty, peeked at, and by blocking.
#include <poll.h>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

void check_empty(fid_eq* eq) {
  uint32_t type = 0;
  fi_eq_entry entry{};
  fi_eq_err_entry error{};
  check_status(fi_eq_read(eq, &type, &entry, sizeof entry, 0), -FI_EAGAIN, "reading an empty EQ");
  check_status(fi_eq_sread(eq, &type, &entry, sizeof entry, 1, 0), -FI_EAGAIN, "fi_eq_sread");
  check_status(fi_eq_readerr(eq, &error, 0), -FI_EAGAIN, "fi_eq_readerr with no error");
}

void eq_write_and_peek(Side& side) {
  const Node node(side);
  const Fid<fid_eq> eq = open_eq(node.fabric.get(), FI_WAIT_UNSPEC, FI_WRITE);
  const auto event = [&](uint64_t index) { return fi_eq_entry{&eq->fid, &side, index}; };
  constexpr uint64_t count = 20;
  check_empty(eq.get());
  for (uint64_t index = 0; index < count; ++index) {
    const fi_eq_entry entry = event(index);
    check_status(fi_eq_write(eq.get(), FI_NOTIFY, &entry, sizeof entry, 0), sizeof entry,
                 "fi_eq_write");
  }
  for (uint64_t index = 0; index < count; ++index) {
    for (uint64_t flags : {uint64_t{FI_PEEK}, uint64_t{FI_PEEK}, uint64_t{0}}) {
      uint32_t type = UINT32_MAX;
      fi_eq_entry entry{};
      check_status(fi_eq_read(eq.get(), &type, &entry, sizeof entry, flags), sizeof entry,
                   "fi_eq_read");
      check_eq(type, FI_NOTIFY, "the event's type");
      check_bytes(to_bytes(entry), to_bytes(event(index)), "the event");
    }
  }
  check_empty(eq.get());
}

// The server learns of the request from the descriptor alone: it reads only when woken.
void await_request_on_descriptor(const Node& node, fid_pep& listener) {
  pollfd request{.fd = -1, .events = POLLIN};
  fid* queue = &node.eq->fid;
  check_ok(fi_control(queue, FI_GETWAIT, &request.fd), "FI_GETWAIT");
  node.side.channel.send(name_of(listener.fid));
  alignas(fi_eq_cm_entry) char entry[1024];
  uint32_t type = 0;
  do {
    check_deadline("FI_CONNREQ");
    if (fi_trywait(node.fabric.get(), &queue, 1) != FI_SUCCESS) continue;
    while (poll(&request, 1, 100) == 0) check_deadline("the EQ's descriptor to be readable");
  } while (fi_eq_read(node.eq.get(), &type, entry, sizeof entry, FI_PEEK) == -FI_EAGAIN);
  check_eq(type, FI_CONNREQ, "the event's type");
}

void eq_wait_fd(Side& side) {
  const Node node(side, {.eq_wait = FI_WAIT_FD});
  const Fid<fid_pep> listener = side.client ? nullptr : start_listening(node);
  if (listener) await_request_on_descriptor(node, *listener);
  const Endpoint ep =
      listener ? accept_one(node, *listener) : connect_one(node, side.channel.receive());
  expect_event(node, FI_CONNECTED, ep.handle());
  node.barrier();
}

void check_empty(fid_cq* cq) {
  fi_cq_tagged_entry entry{};
  fi_cq_err_entry error{};
  check_status(fi_cq_read(cq, &entry, 1), -FI_EAGAIN, "reading an empty CQ");
  const ssize_t none = fi_cq_read(cq, nullptr, 0);
  if (none != 0) check_status(none, -FI_EAGAIN, "reading no entries");
  check_status(fi_cq_sread(cq, &entry, 1, nullptr, 2), -FI_EAGAIN, "fi_cq_sread on an empty CQ");
  check_status(fi_cq_readerr(cq, &error, 0), -FI_EAGAIN, "fi_cq_readerr with no error");
}

// Nothing but the blocking read drives progress, through a rendezvous too.
template <fi_wait_obj wait>
void cq_blocking_read(Side& side) {
  const Link link(side, {.cq_wait = wait});
  link.greet();
  check_empty(link.node.cq.get());
  for (size_t size : {small_size, link.node.capped(large_size)}) {
    const Message message{.size = size, .id = size};
    Posted transfer = link.client ? nullptr : link.ep.receive(message);
    side.channel.exchange("posted");
    if (link.client) transfer = link.ep.send(message);
    fi_cq_err_entry entry{};  // starts with the fields of a tagged entry
    check_status(fi_cq_sread(link.node.cq.get(), &entry, 1, nullptr, milliseconds_left()), 1,
                 "fi_cq_sread");
    check(entry.op_context == transfer->operation.context(), "the entry names its operation");
    transfer->operation.complete({entry});
    link.ep.finish(transfer);
    link.node.barrier();
  }
}

// A signal need not be remembered, so it is repeated until the reader is back.
template <fi_wait_obj object>
void cq_signal(Side& side) {
  const Node node(side, {.threads = true, .cq_wait = object});
  std::atomic<bool> woken{false};
  in_threads([&](size_t index) {
    if (index == 0) {
      fi_cq_tagged_entry entry{};
      const ssize_t status = fi_cq_sread(node.cq.get(), &entry, 1, nullptr, -1);
      if (status != -FI_ECANCELED) check_status(status, -FI_EAGAIN, "a signaled fi_cq_sread");
      woken = true;
      return;
    }
    for (Wait wait("fi_cq_sread to return"); !woken; wait.pause()) {
      check_ok(fi_cq_signal(node.cq.get()), "fi_cq_signal");
    }
  });
}

}  // namespace

void add_queue_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({msg}, "eq_write_peek", eq_write_and_peek, solo);
  catalog.add({msg}, "eq_wait_fd", eq_wait_fd);
  catalog.add({rdm, dgram, msg}, "cq_blocking_read", cq_blocking_read<FI_WAIT_UNSPEC>);
  catalog.add({rdm}, "cq_wait_yield", cq_blocking_read<FI_WAIT_YIELD>);
  catalog.add({rdm, msg}, "cq_signal", cq_signal<FI_WAIT_UNSPEC>, solo);
  catalog.add({rdm}, "cq_signal_fd", cq_signal<FI_WAIT_FD>, solo);
  catalog.add({rdm}, "cq_signal_yield", cq_signal<FI_WAIT_YIELD>, solo);
}

}  // namespace weft::fabtests
