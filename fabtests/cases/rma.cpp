// RMA on FI_EP_MSG. The client initiates, and the server only drives progress.
#include <rdma/fi_rma.h>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// With FI_ORDER_SAW, a message that follows a write tells the target that the write is done.
constexpr Setup rma_setup{.caps = FI_RMA, .order = FI_ORDER_SAS | FI_ORDER_SAW};

struct Access {
  uint64_t direction;  // FI_READ or FI_WRITE
  Form form;
  Message message;
};

// The server's buffer, and what the client needs to reach it.
struct Target {
  Target(const Link& link, const Access& access, uint64_t rights)
      : buffer(link.node, {access.message.size}, link.client ? 0 : rights) {
    if (access.direction == FI_READ) buffer.fill(access.message.id);
    if (!link.client) {
      const bool virtual_address = link.node.needs(FI_MR_VIRT_ADDR);
      remote = {virtual_address ? reinterpret_cast<uintptr_t>(buffer.data()) : guard_size,
                buffer.size(), fi_mr_key(buffer.mr())};
    }
    remote = from_bytes<fi_rma_iov>(link.node.exchange(to_bytes(remote)));
  }

  Buffer buffer;
  fi_rma_iov remote{};
};

ssize_t post_read(fid_ep* ep, Form form, const Buffer& local, const fi_msg_rma& m) {
  const fi_rma_iov& to = *m.rma_iov;
  if (form == Form::msg) return fi_readmsg(ep, &m, 0);
  if (form == Form::vectored) {
    return fi_readv(ep, m.msg_iov, m.desc, m.iov_count, 0, to.addr, to.key, m.context);
  }
  return fi_read(ep, local.data(), to.len, local.descriptor(), 0, to.addr, to.key, m.context);
}

ssize_t post_write(fid_ep* ep, const Access& access, const Buffer& local, const fi_msg_rma& m) {
  const fi_rma_iov& to = *m.rma_iov;
  const bool data = access.message.data.has_value();
  void* const buf = local.data();
  void* const desc = local.descriptor();
  switch (access.form) {
    case Form::msg: return fi_writemsg(ep, &m, data ? FI_REMOTE_CQ_DATA : 0);
    case Form::vectored:
      return fi_writev(ep, m.msg_iov, m.desc, m.iov_count, 0, to.addr, to.key, m.context);
    case Form::inject:
      return data ? fi_inject_writedata(ep, buf, to.len, m.data, 0, to.addr, to.key)
                  : fi_inject_write(ep, buf, to.len, 0, to.addr, to.key);
    default:
      return data ? fi_writedata(ep, buf, to.len, desc, m.data, 0, to.addr, to.key, m.context)
                  : fi_write(ep, buf, to.len, desc, 0, to.addr, to.key, m.context);
  }
}

// Returns the operation's error, or 0 once its results have been checked.
int initiate(const Link& link, const Access& access, const fi_rma_iov& remote) {
  const Message& message = access.message;
  const bool inject = access.form == Form::inject;
  const bool read = access.direction == FI_READ;
  const size_t iov_limit = link.node.info->tx_attr->iov_limit;
  Buffer local(link.node, layout(message.size, {access.form}, iov_limit),
               inject ? 0 : access.direction);
  if (!read) local.fill(message.id);
  Operation operation;
  const fi_msg_rma msg{local.iov(), local.descriptors(), local.count(),           0, &remote,
                       1,           operation.context(), message.data.value_or(0)};
  operation.set_pending(!inject);
  link.node.cq.retry("the post", [&] {
    return read ? post_read(link.ep.get(), access.form, local, msg)
                : post_write(link.ep.get(), access, local, msg);
  });
  const fi_cq_err_entry& entry = link.node.cq.wait_any_status(operation);
  if (entry.err == 0 && !inject) {
    check_eq(entry.flags & (FI_RMA | FI_READ | FI_WRITE), FI_RMA | access.direction,
             "the completion's flags");
  }
  if (read) local.verify(message.id, entry.err == 0 ? message.size : 0);
  local.clear();
  return entry.err;
}

std::string describe(const Access& access) {
  return std::string(form_name(access.form)) + (access.direction == FI_READ ? " read" : " write") +
         " of " + std::to_string(access.message.size) + " bytes";
}

void read_and_write(Side& side) {
  const Link link(side, rma_setup);
  uint64_t id = 0;
  for (size_t wanted : {size_t{1}, link.node.inject_size(), medium_size, large_size}) {
    const size_t size = link.node.capped(wanted);
    for (Form form : {Form::plain, Form::vectored, Form::msg, Form::inject}) {
      for (uint64_t direction : {FI_WRITE, FI_READ}) {
        const bool read = direction == FI_READ;
        if (form == Form::inject && (read || size > link.node.inject_size())) continue;
        const Access access{direction, form, {.size = size, .id = ++id}};
        const Note note(describe(access));
        const Target target(link, access, read ? FI_REMOTE_READ : FI_REMOTE_WRITE);
        if (link.client) check_ok(-initiate(link, access, target.remote), "the completion");
        link.deliver({{{.size = 1}}});
        if (!link.client) target.buffer.verify(id, size);
      }
    }
  }
}

// With FI_RX_CQ_DATA the notification uses up a receive; otherwise it has no context.
void await_notification(const Link& link, const Access& access) {
  const fi_info& info = *link.node.info;
  const bool consumes = ((info.mode | info.rx_attr->mode) & FI_RX_CQ_DATA) != 0;
  const Posted receive = consumes ? link.ep.receive({.size = small_size}) : nullptr;
  Operation& operation = consumes ? receive->operation : link.node.cq.unsolicited();
  if (!consumes) operation.set_pending(true);
  const Target target(link, access, FI_REMOTE_WRITE);
  const fi_cq_err_entry& entry = link.node.cq.wait(operation);
  constexpr uint64_t flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
  check_eq(entry.flags & flags, flags, "the notification's flags");
  link.ep.check_envelope(entry, access.message);
  target.buffer.verify(access.message.id, access.message.size);
  if (consumes) receive->buffer.verify(0, 0);
}

void write_with_data(Side& side) {
  const Link link(side, {.caps = FI_RMA, .cq_data = true});
  uint64_t id = 0;
  for (size_t size :
       {std::min(small_size, link.node.inject_size()), link.node.capped(large_size)}) {
    for (Form form : {Form::plain, Form::msg, Form::inject}) {
      if (form == Form::inject && size > link.node.inject_size()) continue;
      ++id;
      const Access access{FI_WRITE, form, {size, id, 0, link.node.fit_cq_data(~id)}};
      const Note note(describe(access));
      if (link.client) {
        const Target target(link, access, 0);
        check_ok(-initiate(link, access, target.remote), "the completion");
      } else {
        await_notification(link, access);
      }
    }
  }
}

// A violation may end the connection, so each has its own. A write may be reported as complete
// once it has left; what counts is that the target's memory does not change.
void violate(Side& side, const char* what, uint64_t direction, uint64_t rights,
             void (*spoil)(fi_rma_iov&)) {
  const Note note(what);
  const Link link(side, {.caps = FI_RMA});
  const Access access{direction, Form::plain, {.size = 1000, .id = 1}};
  Target target(link, access, rights);
  if (link.client) {
    spoil(target.remote);
    const int error = initiate(link, access, target.remote);
    if (direction == FI_READ) check(error != 0, "the read fails");
  }
  link.node.barrier();
  link.node.cq.settle();
  if (!link.client) target.buffer.verify(1, direction == FI_READ ? access.message.size : 0);
}

void protection(Side& side) {
  const auto wrong_key = [](fi_rma_iov& remote) { remote.key ^= 0x55; };
  const auto past_end = [](fi_rma_iov& remote) { remote.addr += guard_size + 1; };
  const auto as_is = [](fi_rma_iov&) {};
  violate(side, "write with a wrong key", FI_WRITE, FI_REMOTE_WRITE, wrong_key);
  violate(side, "write past the end", FI_WRITE, FI_REMOTE_WRITE, past_end);
  violate(side, "write to a read-only region", FI_WRITE, FI_REMOTE_READ, as_is);
  violate(side, "read with a wrong key", FI_READ, FI_REMOTE_READ, wrong_key);
  violate(side, "read past the end", FI_READ, FI_REMOTE_READ, past_end);
}

}  // namespace

void add_rma_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({msg, no_mr_local}, "rma", read_and_write);
  catalog.add({msg}, "rma_cq_data", write_with_data);
  catalog.add({msg}, "rma_protection", protection);
}

}  // namespace weft::fabtests
