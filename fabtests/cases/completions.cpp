// What a completion says, when it comes, and when it does not.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// Enough at once that reads return several entries, which shows their stride.
void formats(Side& side) {
  for (fi_cq_format format :
       {FI_CQ_FORMAT_CONTEXT, FI_CQ_FORMAT_MSG, FI_CQ_FORMAT_DATA, FI_CQ_FORMAT_TAGGED}) {
    const Note note("CQ format " + std::to_string(format));
    const Link link(side, {.cq_data = offers_cq_data(side), .cq_format = format});
    Steps steps;
    for (uint64_t id = 0; id < 20; ++id) {
      steps.push_back({{.size = 50 * id, .id = id, .tag = id}});
      if (id % 2 && link.node.setup.cq_data) steps.back().message.data = link.node.fit_cq_data(~id);
    }
    link.deliver(steps);
  }
}

// Only the last step completes on both sides, which is how the earlier ones are known to be over.
void deliver_selectively(const Link& link, const Post& silent, const Post& reported) {
  Steps steps;
  for (size_t size : {size_t{0}, small_size, medium_size, large_size}) {
    steps.push_back({{.size = link.node.capped(size), .id = steps.size()}, silent, reported});
  }
  for (size_t size : {size_t{0}, small_size}) {
    steps.push_back({{.size = size, .id = steps.size()}, reported, silent});
    steps.push_back({{.size = size, .id = steps.size()}, silent, silent});
  }
  steps.push_back({{.size = small_size, .id = steps.size()}, reported, reported});
  const Batch batch = link.post(steps, Arrival::expected);
  link.ep.finish(batch.back());
  link.ep.finish(batch);
  link.greet();
  link.node.cq.settle();  // a completion that was not asked for fails here at the latest
}

void selective(Side& side) {
  const Link link(side, {.selective = true});
  const Post flagged{.form = Form::msg, .flags = FI_COMPLETION};
  deliver_selectively(link, {.form = Form::msg, .silent = true}, flagged);
  deliver_selectively(link, {.silent = true}, flagged);
}

// FI_COMPLETION in op_flags applies to the calls that take no flags, and only to them.
void selective_op_flags(Side& side) {
  const Link link(side, {.selective = true, .op_flags = FI_COMPLETION});
  deliver_selectively(link, {.form = Form::msg, .silent = true}, {});
}

// By fi_cq(3), only the receiver's completion makes a message visible on a device. On RDM the
// receiver has had a hand in its delivery anyway.
bool shows_delivery(const Link& link) {
  return !link.node.side.flavor.connected || !link.node.side.is_on_gpu();
}

// The sender reuses its buffer the moment it may. With FI_DELIVERY_COMPLETE, the
// payload is in place by then, whether or not the receiver has read its own completion.
void send_at_level(const Link& link, uint64_t level, size_t size) {
  const Message message{.size = link.node.capped(size), .id = size};
  const Batch batch =
      link.post({{message, {.form = Form::msg, .flags = level}}}, Arrival::expected);
  if (link.client) {
    link.ep.finish(batch);
    batch.front()->buffer.clear();
  }
  link.node.barrier();
  if (link.client) return;
  batch.front()->buffer.order_by_peer();
  if (level == FI_DELIVERY_COMPLETE && shows_delivery(link))
    batch.front()->buffer.verify(message.id, message.size);
  link.ep.finish(batch);
}

// A message that is complete at this level no longer needs its sender. If it has been delivered,
// it does not need its receiver either.
void send_unaided(const Link& link, uint64_t level, size_t size) {
  const Message message{.size = link.node.capped(size), .id = size + 1};
  const Channel& channel = link.node.side.channel;
  Posted transfer = link.client ? nullptr : link.ep.receive(message);
  channel.exchange("no more calls");
  if (link.client) transfer = link.ep.send(message);
  transfer->buffer.order_by_peer();
  if (link.ends_unaided(transfer) && level != FI_TRANSMIT_COMPLETE && shows_delivery(link))
    transfer->buffer.verify(message.id, message.size);
  link.ep.finish(transfer);
  link.client ? channel.exchange("received") : link.node.exchange("received");
}

void match_waits_for_the_receive(const Link& link, size_t size) {
  const Message message{.size = link.node.capped(size)};
  Posted transfer;
  if (link.client)
    transfer = link.ep.send(message, {.form = Form::msg, .flags = FI_MATCH_COMPLETE});
  link.node.barrier();
  link.node.cq.settle();
  if (link.client) check(transfer->operation.pending(), "an unmatched send is not complete");
  link.node.barrier();
  if (!link.client) transfer = link.ep.receive(message);
  link.ep.finish(transfer);
}

void levels(Side& side) {
  at_each_level(side, {}, [](const Link& link, uint64_t level) {
    const bool may_wait = link.node.info->domain_attr->resource_mgmt == FI_RM_ENABLED;
    for (size_t size : {small_size, medium_size, large_size}) {
      send_at_level(link, level, size);
      if (level == FI_MATCH_COMPLETE && may_wait) match_waits_for_the_receive(link, size);
    }
  });
}

// The levels that involve the peer, taken from op_flags by a call that has no flags.
void default_levels(Side& side) {
  at_each_level(side, {}, [](const Link& link, uint64_t level) {
    if (level == FI_INJECT_COMPLETE) return;
    link.greet();
    for (size_t size : {small_size, large_size}) send_unaided(link, level, size);
  });
}

// The size is only a hint: far more completions pile up unread, and none is lost.
void small_cq(Side& side) {
  const Link link(side, {.cq_size = 4});
  link.greet();
  const size_t count =
      std::min({link.node.info->rx_attr->size, link.node.info->tx_attr->size, size_t{200}});
  Batch batch;
  for (uint64_t direction : {FI_RECV, FI_SEND}) {
    for (uint64_t id = 0; id < count; ++id) batch.push_back(link.ep.start(direction, numbered(id)));
    side.channel.exchange("posted");
  }
  for (size_t polls = 0; polls < 2 * count; ++polls) fi_cq_read(link.node.cq.get(), nullptr, 0);
  link.ep.finish(batch);
}

void truncate(const Link& link, size_t size, size_t room, Arrival arrival) {
  const Note note(std::to_string(size) + " bytes into " + std::to_string(room));
  const Message message{.size = size, .id = room, .tag = 7, .data = link.node.fit_cq_data(size)};
  const Post receive{.form = Form::vectored, .segments = split(room, room > 1 ? 2 : 1)};
  const Batch batch = link.post({{message, {}, receive}}, arrival);
  if (link.client) return link.ep.finish(batch);
  const fi_cq_err_entry& entry = link.node.cq.wait(batch.front()->operation, FI_ETRUNC);
  check_eq(entry.flags & (FI_SEND | FI_RECV), FI_RECV, "the error's direction");
  check_eq(entry.len, room, "len");
  check_eq(entry.olen, size - room, "olen");
  link.ep.check_envelope(entry, message);
  batch.front()->buffer.verify(message.id, room);
}

// The sender succeeds, the receiver keeps what fits, and later messages are unharmed.
void truncate_in_every_way(const Link& link, size_t size) {
  for (Arrival arrival : both_arrivals) {
    for (size_t room : {size - 1, size_t{10}, size_t{0}}) truncate(link, size, room, arrival);
  }
  link.greet();
}

void reliable_truncation(Side& side) {
  const Link link(side, {.cq_data = true});
  for (size_t size : {small_size, medium_size, large_size})
    truncate_in_every_way(link, link.node.capped(size));
}

// Either side of each power of two, where a protocol may change.
void truncation_sweep(Side& side) {
  const Link link(side, {.cq_data = true});
  for (size_t power = 16; power < link.node.capped(large_size); power *= 2) {
    for (Arrival arrival : both_arrivals)
      truncate(link, power + 1, power % 3 == 1 ? power : power / 2 - 1, arrival);
  }
  link.greet();
}

// The connection may break, and a NIC reports no lengths. The receive asks for no completion,
// and the CQ has the smallest format: an error entry is due all the same.
void connected_truncation(Side& side) {
  const Link link(side, {.selective = true, .cq_format = FI_CQ_FORMAT_CONTEXT});
  const Post send{.form = Form::msg, .flags = FI_COMPLETION};
  const Batch batch =
      link.post({{{.size = 1000}, send, {.segments = Segments{100}}}}, Arrival::expected);
  if (link.client) {
    link.node.cq.wait_any_status(batch.front()->operation);
  } else {
    link.node.cq.wait(batch.front()->operation, FI_ETRUNC);
    batch.front()->buffer.verify_guards();
  }
}

}  // namespace

void add_completion_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged, msg}, "cq_formats", formats);
  catalog.add({tagged, msg}, "selective", selective);
  catalog.add({tagged, msg}, "selective_op_flags", selective_op_flags);
  catalog.add({tagged, msg}, "completion_levels", levels);
  catalog.add({tagged, msg}, "default_levels", default_levels);
  catalog.add({tagged, msg}, "small_cq", small_cq);
  catalog.add({tagged, untagged}, "truncation", reliable_truncation);
  catalog.add({tagged}, "truncation_sweep", truncation_sweep);
  catalog.add({msg}, "truncation", connected_truncation);
}

}  // namespace weft::fabtests
