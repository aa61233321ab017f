// FI_PEEK, FI_CLAIM and FI_DISCARD, on small messages and large.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

// Two messages with the same tag, which wait at the server in this order.
struct Pair {
  Message first;
  Message second;
};

Posted probe(const Link& link, const Message& message, uint64_t flags, uint64_t ignore = 0) {
  return link.ep.receive(
      message, {.form = Form::msg, .flags = flags, .ignore = ignore, .segments = Segments{}});
}

void check_absent(const Link& link, uint64_t tag, uint64_t flags = FI_PEEK) {
  link.node.cq.wait(probe(link, {.tag = tag}, flags)->operation, FI_ENOMSG);
}

// Peeks until a message is there, which must be this one.
Posted find(const Link& link, const Message& message, uint64_t flags, uint64_t ignore = 0) {
  for (Wait wait("a peek to find its message");; wait.pause()) {
    Posted peek = probe(link, message, FI_PEEK | flags, ignore);
    const fi_cq_err_entry& entry = link.node.cq.wait_any_status(peek->operation);
    if (entry.err == FI_ENOMSG) {
      link.node.cq.poll();
      continue;
    }
    check_ok(-entry.err, "the peek");
    check_eq(entry.len, message.size, "the length that the peek reports");
    link.ep.check_envelope(entry, message);
    return peek;
  }
}

// Posts again with the context that made the claim.
void redeem(const Link& link, Transfer& claim, uint64_t flags, size_t room) {
  claim.buffer = Buffer(link.node, {room}, FI_RECV);
  claim.post = {.form = Form::msg, .flags = flags};
  link.ep.submit(claim);
}

// The sends succeed whatever the server does with them, and nothing is left over afterwards.
void with_waiting_pairs(Side& side, void (*serve)(const Link&, const Pair&), bool cq_data = false) {
  const Link link(side, {.cq_data = cq_data});
  for (size_t wanted : {size_t{1}, medium_size, large_size}) {
    const size_t size = link.node.capped(wanted);
    const Note note(std::to_string(size) + " bytes");
    Pair pair{{.size = size, .id = 1, .tag = 0x42}, {.size = size - 1, .id = 2, .tag = 0x42}};
    if (cq_data) pair.first.data = link.node.fit_cq_data(~size);
    if (link.client) {
      const Posted first = link.ep.send(pair.first);
      link.ep.finish(link.ep.send(pair.second));
      link.ep.finish(first);
    } else {
      serve(link, pair);
      check_absent(link, pair.first.tag);
    }
    link.node.barrier();
  }
}

// A peek takes nothing, and one that finds nothing does not stay posted.
void peek(const Link& link, const Pair& pair) {
  find(link, pair.first, 0);
  find(link, pair.first, 0, 0xff);
  check_absent(link, pair.first.tag + 1);
  link.ep.finish(link.ep.receive(pair.first));
  find(link, pair.second, 0);
  link.ep.finish(link.ep.receive(pair.second));
}

// A claimed message is hidden from peeks and receives, and claims are redeemed in any order.
void claim(const Link& link, const Pair& pair) {
  const Posted first = find(link, pair.first, FI_CLAIM);
  const Posted second = find(link, pair.second, FI_CLAIM, 0xff);
  check_absent(link, pair.first.tag, FI_PEEK | FI_CLAIM);
  const Posted bystander = link.ep.receive(pair.first);
  for (const Posted* claimed : {&second, &first}) {
    redeem(link, **claimed, FI_CLAIM, (*claimed)->message.size);
    link.ep.finish(*claimed);
  }
  check_ok(fi_cancel(&link.ep.handle(), bystander->operation.context()), "fi_cancel");
  link.node.cq.wait(bystander->operation, FI_ECANCELED);
}

// The first is discarded as it is found, the second after a claim.
void discard(const Link& link, const Pair& pair) {
  find(link, pair.first, FI_DISCARD);
  const Posted second = find(link, pair.second, FI_CLAIM);
  redeem(link, *second, FI_CLAIM | FI_DISCARD, small_size);
  link.node.cq.wait(second->operation);
  second->buffer.verify(0, 0);
}

// MPI libraries put the sender's rank in the CQ data, so their probes depend on it.
void peek_cq_data(Side& side) {
  for (auto serve : {peek, claim}) with_waiting_pairs(side, serve, true);
}

}  // namespace

void add_probe_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged}, "peek", [](Side& side) { with_waiting_pairs(side, peek); });
  catalog.add({tagged}, "claim", [](Side& side) { with_waiting_pairs(side, claim); });
  catalog.add({tagged}, "discard", [](Side& side) { with_waiting_pairs(side, discard); });
  catalog.add({tagged}, "peek_cq_data", peek_cq_data);
}

}  // namespace weft::fabtests
