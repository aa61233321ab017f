// FI_SOURCE and FI_SOURCE_ERR: a receive's completion says who sent the message.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// Sends one message from the client's `ep` to the server's, and there checks where it came from.
void check_source(const Endpoint& ep, size_t size, fi_addr_t source,
                  Arrival arrival = Arrival::expected) {
  const Node& node = ep.node();
  const Message message{.size = node.capped(size), .id = size};
  const bool client = node.side.client;
  const Posted transfer = std::move(post_steps(ep, {{message}}, arrival).front());
  while (!client && node.setup.cq_wait != FI_WAIT_NONE && transfer->operation.pending()) {
    node.cq.block(100);
    check_deadline("a completion");
  }
  ep.finish(transfer);
  if (!client) check_eq(transfer->operation.entry().source, source, "the source");
  node.barrier();
}

// Two endpoints of the client take turns. The server's own address has the first index.
template <fi_wait_obj object>
void known_sources(Side& side) {
  const Node node(side, {.caps = FI_SOURCE, .cq_wait = object});
  Endpoint endpoints[] = {Endpoint(node), Endpoint(node)};
  if (!side.client) node.insert(endpoints[0].name());
  introduce(node, endpoints[0]);
  introduce(node, endpoints[1]);
  if (side.client) endpoints[1].peer = endpoints[0].peer;
  for (Arrival arrival : both_arrivals) {
    for (size_t size : {small_size, large_size}) {
      for (size_t i : {1, 0})
        check_source(endpoints[side.client ? i : 0], size, endpoints[i].peer, arrival);
    }
  }
}

// The answer follows the AV: it is an address only while the sender is in there.
void changing_source(Side& side) {
  const Node node(side, {.caps = FI_SOURCE});
  Endpoint ep(node);
  const std::string name = node.exchange(ep.name());
  if (side.client) ep.peer = node.insert(name);
  check_source(ep, small_size, FI_ADDR_NOTAVAIL);
  if (!side.client) ep.peer = node.insert(name);
  check_source(ep, small_size, ep.peer);
  if (!side.client) check_ok(fi_av_remove(node.av.get(), &ep.peer, 1, 0), "fi_av_remove");
  node.barrier();
  node.cq.settle();
  check_source(ep, small_size, FI_ADDR_NOTAVAIL);
}

// The message is delivered all the same, and the error's data is an address that replies reach.
void learn_from_error(const Node& node, size_t size) {
  Endpoint ep(node);
  const std::string name = node.exchange(ep.name());
  if (node.side.client) ep.peer = node.insert(name);
  const Message message{.size = node.capped(size), .id = 1, .tag = 5};
  const Batch batch = post_steps(ep, {{message}}, Arrival::expected);
  if (node.side.client) {
    ep.finish(batch);
  } else {
    const Completion& entry = node.cq.wait(batch.front()->operation, FI_EADDRNOTAVAIL);
    check_eq(entry.flags & FI_RECV, FI_RECV, "the error's direction");
    check_eq(entry.len, message.size, "the received length");
    ep.check_envelope(entry, message);
    batch.front()->buffer.verify(message.id, message.size);
    check_bytes(entry.details, name, "the sender's address");
    ep.peer = node.insert(entry.details);
  }
  check_source(ep, small_size, ep.peer);
  const Posted reply = node.side.client ? ep.receive(numbered(2)) : nullptr;
  node.barrier();
  node.side.client ? ep.finish(reply) : ep.finish(ep.send(numbered(2)));
  node.barrier();
}

void source_errors(Side& side) {
  for (size_t size : {small_size, large_size}) {
    learn_from_error(Node(side, {.caps = FI_SOURCE | FI_SOURCE_ERR}), size);
  }
}

}  // namespace

void add_source_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged, untagged}, "source", known_sources<FI_WAIT_NONE>);
  catalog.add({rdm}, "source_blocking", known_sources<FI_WAIT_UNSPEC>);
  catalog.add({rdm}, "source_unknown", changing_source);
  catalog.add({tagged, untagged}, "source_error", source_errors);
}

}  // namespace weft::fabtests
