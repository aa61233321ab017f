// FI_EP_RDM hides its connections: first contact works whatever the peer is doing.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

std::vector<Message> mixed_messages(const Node& node, uint64_t first_id) {
  std::vector<Message> messages;
  for (size_t size : {small_size, large_size, size_t{0}, medium_size}) {
    messages.push_back({.size = node.capped(size), .id = first_id + messages.size()});
  }
  return messages;
}

Batch send_all(const Endpoint& ep, const std::vector<Message>& messages) {
  Batch batch;
  for (const Message& message : messages) batch.push_back(ep.send(message));
  return batch;
}

Batch receive_all(const Endpoint& ep, const std::vector<Message>& messages, const Post& post = {}) {
  Batch batch;
  for (const Message& message : messages) batch.push_back(ep.receive(message, post));
  return batch;
}

void to_self(Side& side) {
  const Node node(side, {.caps = FI_DIRECTED_RECV});
  Endpoint ep(node);
  ep.peer = node.insert(ep.name());
  const std::vector<Message> messages = mixed_messages(node, 0);
  for (Arrival arrival : both_arrivals) {
    Batch receives = arrival == Arrival::expected ? receive_all(ep, messages) : Batch();
    const Batch sends = send_all(ep, messages);
    node.cq.settle();
    if (receives.empty()) receives = receive_all(ep, messages, {.address = ep.peer});
    ep.finish(receives);
    ep.finish(sends);
  }
}

// The server receives from a client it has not inserted. Once it has, what was already waiting
// matches receives directed at the new address, and replies get through.
void unknown_sender(Side& side) {
  const Node node(side, {.caps = FI_DIRECTED_RECV});
  Endpoint ep(node);
  const std::string name = node.exchange(ep.name());
  const std::vector<Message> early = mixed_messages(node, 0);
  const std::vector<Message> waiting = mixed_messages(node, 10);
  const std::vector<Message> replies = mixed_messages(node, 20);
  if (side.client) {
    ep.peer = node.insert(name);
    ep.finish(send_all(ep, early));
    const Batch sends = send_all(ep, waiting);
    node.barrier();
    ep.finish(sends);
    ep.finish(receive_all(ep, replies));
  } else {
    ep.finish(receive_all(ep, early));
    node.barrier();
    node.cq.settle();
    ep.peer = node.insert(name);
    ep.finish(receive_all(ep, waiting, {.address = ep.peer}));
    ep.finish(send_all(ep, replies));
  }
  node.barrier();
}

// Both sides start to connect at once. Fresh endpoints give the race several outcomes.
void crossed_first_sends(Side& side) {
  const Node node(side);
  for (int round = 0; round < 6; ++round) {
    Endpoint ep(node);
    introduce(node, ep);
    const Batch receives = receive_all(ep, mixed_messages(node, side.client ? 10 : 20));
    node.barrier();
    const Batch sends = send_all(ep, mixed_messages(node, side.client ? 20 : 10));
    ep.finish(receives);
    ep.finish(sends);
    node.barrier();
    check_ok(fi_av_remove(node.av.get(), &ep.peer, 1, 0), "fi_av_remove");
  }
}

// MPI relies on this, though manual progress does not promise it: a small first send completes
// while the target makes no libfabric call, and then arrives while the sender makes none.
void busy_target(Side& side) {
  const Link link(side);
  const Message message{.size = small_size, .id = 1};
  side.channel.exchange("no more calls");
  if (link.client) link.ep.finish(link.ep.send(message));
  side.channel.exchange("sent");
  if (!link.client) link.ep.finish(link.ep.receive(message));
  side.channel.exchange("received");
}

// Far more messages than any credit window wait unmatched, and the last is wanted first.
void unexpected_flood(Side& side) {
  const Link link(side);
  constexpr uint64_t count = 1000;
  const auto message = [&](uint64_t id) -> Message {
    const size_t size = id % 100 == 50 ? 20'000 : id % 300;
    return {.size = link.node.capped(size), .id = id, .tag = id == count ? 99 : id % 7};
  };
  Batch sends;
  if (link.client) {
    for (uint64_t id = 0; id <= count; ++id) sends.push_back(link.ep.send(message(id)));
    return link.ep.finish(sends);
  }
  link.ep.finish(link.ep.receive(message(count)));
  for (uint64_t tag = 7; tag-- > 0;) {
    for (uint64_t id = tag; id < count; id += 7) link.ep.finish(link.ep.receive(message(id)));
  }
}

}  // namespace

void add_peer_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm}, "to_self", to_self, solo);
  catalog.add({rdm}, "unknown_sender", unknown_sender);
  catalog.add({rdm}, "crossed_first_sends", crossed_first_sends);
  catalog.add({rdm}, "busy_target", busy_target);
  catalog.add({rdm}, "unexpected_flood", unexpected_flood);
}

}  // namespace weft::fabtests
