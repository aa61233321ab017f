// Which receive a message goes to: by tag, by source, and in posting order.
#include <bit>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// A receive, and the message that it must end up with.
struct Wanted {
  size_t message;
  uint64_t ignore = 0;
};

// The client sends `messages` in order, and the server posts `receives` in order.
void match(const Link& link, const std::vector<Message>& messages,
           const std::vector<Wanted>& receives, Arrival arrival) {
  Steps steps;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Wanted& wanted = receives[i];
    steps.push_back({messages[link.client ? i : wanted.message], {}, {.ignore = wanted.ignore}});
  }
  link.deliver(steps, arrival);
}

// The leading zeros of mem_tag_format are bits that the provider does not match on.
uint64_t usable_tag_bits(const Node& node) {
  const uint64_t format = node.info->ep_attr->mem_tag_format;
  return format == 0 ? UINT64_MAX : UINT64_MAX >> std::countl_zero(format);
}

// Every bit counts: tags differ from 0 or from all ones in a single bit, and are received
// backwards.
void exact_tags(Side& side) {
  const Link link(side);
  const uint64_t usable = usable_tag_bits(link.node);
  std::vector<Message> messages = {{.size = 1, .tag = 0}, {.size = 2, .tag = usable}};
  for (uint64_t bit = 1; (bit & usable) != 0; bit <<= 1) {
    for (uint64_t tag : {bit, usable ^ bit}) {
      const size_t size = messages.size() % 32 == 31 ? link.node.capped(20'000) : small_size;
      messages.push_back({.size = size, .id = messages.size(), .tag = tag});
    }
  }
  std::vector<Wanted> backwards;
  for (size_t i = messages.size(); i-- > 0;) backwards.push_back({i});
  for (Arrival arrival : both_arrivals) match(link, messages, backwards, arrival);
}

// A provider that keeps exact and wildcard receives apart must still honour the order between them.
void wildcards(Side& side) {
  const Link link(side);
  const uint64_t any = usable_tag_bits(link.node);
  for (size_t size : {small_size, link.node.capped(20'000)}) {
    std::vector<Message> messages;
    for (uint64_t tag : {0x11, 0x11, 0x11, 0x21, 0x12, 0x33, 0x22, 0x11}) {
      messages.push_back({.size = size, .id = messages.size(), .tag = tag});
    }
    const std::vector<Wanted> receives = {
        {3, 0x0f},  // passes over three messages with other upper bits
        {0, any},   // is older than the exact receive that follows
        {1},        // is older than the wildcard that follows
        {2, 0x0f}, {4, 0xf0}, {7}, {6, 0xf0}, {5, any},
    };
    for (Arrival arrival : both_arrivals) match(link, messages, receives, arrival);
  }
}

// The client sends from two endpoints. Receives name the one that sent last first.
void receive_by_source(const Node& node, const Endpoint (&ep)[2], size_t size, Arrival arrival) {
  const auto message = [&](uint64_t id) { return Message{.size = size, .id = id, .tag = 5}; };
  const bool goes_first = node.side.client == (arrival == Arrival::unexpected);
  if (!goes_first) node.barrier();
  node.cq.settle();
  Batch batch;
  if (node.side.client) {
    for (uint64_t id : {0, 1, 2}) batch.push_back(ep[0].send(message(id)));
    node.cq.settle();
    batch.push_back(ep[1].send(message(3)));
  } else {
    batch.push_back(ep[0].receive(message(3), {.address = ep[1].peer}));
    batch.push_back(ep[0].receive(message(0), {.address = ep[0].peer}));
    batch.push_back(ep[0].receive(message(1)));
    batch.push_back(ep[0].receive(message(2), {.form = Form::msg, .address = ep[0].peer}));
  }
  if (goes_first) node.barrier();
  ep[0].finish(batch);
  node.barrier();
}

void directed(Side& side) {
  const Node node(side, {.caps = FI_DIRECTED_RECV});
  Endpoint ep[] = {Endpoint(node), Endpoint(node)};
  for (Endpoint& each : ep) introduce(node, each);
  if (side.client) ep[1].peer = ep[0].peer;
  for (size_t size : {small_size, node.capped(large_size)}) {
    for (Arrival arrival : both_arrivals) receive_by_source(node, ep, size, arrival);
  }
}

// A receive for any tag does not take an untagged message, nor the other way round.
void separate_queues(Side& side) {
  Link link(side, {.caps = FI_MSG});
  for (Arrival arrival : both_arrivals) {
    for (bool tagged_first : {true, false}) {
      const bool goes_first = link.client == (arrival == Arrival::unexpected);
      const bool order[] = {tagged_first == link.client, tagged_first != link.client};
      if (!goes_first) link.node.barrier();
      link.node.cq.settle();
      Batch batch;
      for (bool tagged : order) {
        link.ep.tagged = tagged;
        const Message message{.size = small_size, .id = tagged};
        batch.push_back(link.client
                            ? link.ep.send(message)
                            : link.ep.receive(message, {.ignore = usable_tag_bits(link.node)}));
      }
      if (goes_first) link.node.barrier();
      for (size_t i = 0; i < batch.size(); ++i) {
        link.ep.tagged = order[i];
        link.ep.finish(batch[i]);
      }
    }
  }
}

// Receives 1 and 2 of four are canceled, an exact one and a wildcard. Their neighbours take the
// messages. Canceling what has completed does nothing.
void cancel(Side& side) {
  const Link link(side);
  Batch batch;
  Batch canceled;
  if (!link.client) {
    batch.push_back(link.ep.receive({.size = small_size, .id = 0}));
    canceled.push_back(link.ep.receive({.size = small_size}));
    canceled.push_back(link.ep.receive({.size = small_size}, {.ignore = 0xff}));
    batch.push_back(link.ep.receive({.size = small_size, .id = 1}));
  }
  for (const Posted& receive : canceled) {
    check_ok(fi_cancel(&link.ep.handle(), receive->operation.context()), "fi_cancel");
    const fi_cq_err_entry& entry = link.node.cq.wait(receive->operation, FI_ECANCELED);
    check_eq(entry.flags & (FI_SEND | FI_RECV), FI_RECV, "the error's direction");
  }
  link.node.barrier();
  while (batch.size() < 2) batch.push_back(link.ep.send({.size = small_size, .id = batch.size()}));
  link.ep.finish(batch);
  for (const Posted& receive : canceled) receive->buffer.verify(0, 0);

  const ssize_t status = fi_cancel(&link.ep.handle(), batch.front()->operation.context());
  if (status != -FI_ENOENT) check_ok(status, "canceling a completed operation");
  link.node.cq.settle();
}

}  // namespace

void add_matching_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged}, "exact_tags", exact_tags);
  catalog.add({tagged}, "wildcards", wildcards);
  catalog.add({tagged, untagged}, "directed", directed);
  catalog.add({rdm}, "separate_queues", separate_queues);
  catalog.add({tagged, untagged}, "cancel", cancel);
}

}  // namespace weft::fabtests
