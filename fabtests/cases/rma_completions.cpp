// What the end of a write means: CQ data at the target, completion levels, and fences.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::fabtests {
namespace {

// With FI_RX_CQ_DATA the notification uses up a receive; otherwise it has no context.
void write_and_notify(const Link& link, const Message& message, Form form, size_t region_count) {
  const Note note(std::string(form_name(form)) + " write of " + std::to_string(message.size));
  const fi_info& info = *link.node.info;
  const bool consumes = !link.client && ((info.mode | info.rx_attr->mode) & FI_RX_CQ_DATA) != 0;
  const Posted receive = consumes ? link.ep.receive({.size = small_size}) : nullptr;
  Operation& operation = consumes ? receive->operation : link.node.cq.unsolicited();
  if (!link.client && !consumes) operation.set_pending(true);
  const Target target(link.node, split(std::max(message.size, size_t{1}), region_count));
  Windows remote = target.trade();
  if (message.size == 0) remote.front().len = 0;
  if (link.client) return link.ep.finish(link.ep.access(FI_WRITE, message, remote, {.form = form}));
  const fi_cq_err_entry& entry = link.node.cq.wait(operation);
  constexpr uint64_t flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
  check_eq(entry.flags & flags, flags, "the notification's flags");
  check_eq(entry.data, message.data.value_or(0), "the remote CQ data");
  target.buffer.verify(message.id, message.size);
  if (!consumes) return;
  check_eq(entry.len, message.size, "the notification's length");
  receive->buffer.verify(0, 0);
}

// On FI_EP_RDM a receive is posted throughout, and is still there for a message afterwards.
void write_with_data(Side& side) {
  const Link link(side, {.caps = FI_RMA, .cq_data = true});
  const Node& node = link.node;
  const Message last{.size = small_size, .id = 99};
  const Posted bystander = side.flavor.connected || link.client ? nullptr : link.ep.receive(last);
  uint64_t id = 0;
  for (size_t size :
       {std::min(small_size, node.inject_size()), size_t{0}, node.capped(large_size)}) {
    for (Form form : {Form::plain, Form::msg, Form::inject}) {
      if (form == Form::inject && size > node.inject_size()) continue;
      const bool scatter = form == Form::msg && size > 1 && node.info->tx_attr->rma_iov_limit > 1;
      ++id;
      write_and_notify(link, {size, id, 0, node.fit_cq_data(~id)}, form, scatter ? 2 : 1);
    }
  }
  if (side.flavor.connected) return;
  link.client ? link.ep.finish(link.ep.send(last)) : link.ep.finish(bystander);
}

// The source is overwritten the moment it may be. From FI_DELIVERY_COMPLETE up, the target looks
// without driving progress: first while it has not done so since the write was posted.
void write_at_level(const Link& link, uint64_t level, const Post& post, size_t size) {
  const Message message{.size = size, .id = size + post.flags};
  const bool delivers = level == FI_DELIVERY_COMPLETE || level == FI_MATCH_COMPLETE;
  const Target target(link.node, {size});
  const Windows remote = target.trade();
  link.node.side.channel.exchange("no more calls");
  const Posted write = link.client ? link.ep.access(FI_WRITE, message, remote, post) : nullptr;
  if (link.ends_unaided(write) && delivers) target.buffer.verify(message.id, size);
  if (write) link.ep.finish(write);
  if (write) write->buffer.clear();
  delivers ? link.node.barrier() : link.flush();
  if (!link.client) target.buffer.verify(message.id, size);
}

// The level comes from op_flags, and then from a call's own flags.
void write_levels(Side& side) {
  at_each_level(side, flushable(side, {.caps = FI_RMA}), [](const Link& link, uint64_t level) {
    link.greet();
    for (size_t size : {small_size, link.node.capped(large_size)}) {
      write_at_level(link, level, {}, size);
      write_at_level(link, level, {.form = Form::msg, .flags = level}, size);
    }
  });
}

// No ordering is asked for, and the operation before each fence is the slower one.
void fence(Side& side) {
  const Link link(side, {.caps = FI_RMA | FI_FENCE, .order = 0});
  const Post fenced{.form = Form::msg, .flags = FI_FENCE};
  const size_t size = link.node.capped(large_size);
  const Target target(link.node, {size});
  const Windows remote = target.trade();
  const Windows tail = slice(remote, size - small_size, small_size);
  const Message notice{.size = 1};
  Batch batch;
  if (!link.client) batch.push_back(link.ep.receive(notice));
  link.node.barrier();
  if (link.client) {
    batch.push_back(link.ep.access(FI_WRITE, {size, 1}, remote));
    batch.push_back(link.ep.access(FI_READ, {size, 1}, remote, fenced));
    batch.push_back(link.ep.access(FI_WRITE, {small_size, 2}, tail, fenced));
    batch.push_back(link.ep.access(FI_READ, {small_size, 2}, tail, fenced));
    batch.push_back(link.ep.access(FI_WRITE, {size, 3}, remote, fenced));
    batch.push_back(link.ep.send(notice, fenced));
  }
  link.ep.finish(batch);
  if (!link.client) target.buffer.verify(3, size);
  link.node.barrier();
}

// A fenced send waits for a large send too, which the peer has yet to receive or is receiving.
void fence_after_send(Side& side) {
  const Link link(side, {.caps = FI_FENCE});
  const Post fenced{.form = Form::msg, .flags = FI_FENCE};
  const Batch batch = link.post({{{.size = link.node.capped(large_size), .id = 1, .tag = 1}},
                                 {{.size = 1, .id = 2, .tag = 2}, fenced}},
                                Arrival::expected);
  link.ep.finish(batch.back());
  if (link.client) check(!batch.front()->operation.pending(), "the send before a fence ends first");
  link.ep.finish(batch.front());
}

void selective_access(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_RMA, .selective = true}));
  const Post reported{.form = Form::msg, .flags = FI_COMPLETION};
  for (size_t size : {small_size, link.node.capped(large_size)}) {
    const Target target(link.node, {size});
    const Windows remote = target.trade();
    for (const Post& post :
         {Post{.silent = true}, Post{.form = Form::msg, .silent = true}, reported}) {
      const Message message{size, size + post.flags + static_cast<int>(post.form)};
      const Posted write = link.client ? link.ep.access(FI_WRITE, message, remote, post) : nullptr;
      link.flush();
      link.client ? link.ep.finish(write) : target.buffer.verify(message.id, size);
      link.node.barrier();
      if (link.client) link.ep.finish(link.ep.access(FI_READ, message, remote, reported));
      link.node.barrier();
    }
  }
  link.node.cq.settle();
}

}  // namespace

void add_rma_completion_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({untagged, own_keys, msg}, "rma_cq_data", write_with_data);
  catalog.add({rdm, own_keys, msg}, "rma_completion_levels", write_levels);
  catalog.add({rdm, own_keys, msg}, "rma_fence", fence);
  catalog.add({rdm}, "fence_after_send", fence_after_send);
  catalog.add({rdm, own_keys, msg}, "rma_selective", selective_access);
}

}  // namespace weft::fabtests
