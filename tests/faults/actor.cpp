#include "tests/faults/actor.hpp"

#include "util/backoff.hpp"

namespace weft::faults {
namespace {

constexpr uint64_t kProbeTag = 0xD0000;
constexpr uint64_t kFlushTag = 0xF0000;

}  // namespace

Actor::Actor(const Environment& environment, const Shape& shape) : Process(environment) {
  window = call([shape](Resident& resident) { return resident.node.emplace(shape).window; });
  if (shape.type != FI_EP_MSG) name = with([](Node& node) { return node.name(); });
}

fi_addr_t Actor::index_of(const Address& peer) {
  if (!indices_.contains(peer))
    indices_[peer] = with([=](Node& node) { return node.insert(peer); });
  return indices_[peer];
}

Ticket Actor::post(const Operation& operation) { return post_series(operation, 1); }

Outcome Actor::wait(Ticket ticket) {
  return with([=](Node& node) { return node.wait(ticket); });
}

Milliseconds Actor::wait_for_all() {
  return with([](Node& node) { return node.wait_for_all(); });
}

Outcome Actor::outcome(Ticket ticket) {
  return with([=](Node& node) { return node.ledger[ticket]; });
}

size_t Actor::pending() {
  return with([](Node& node) { return node.ledger.pending(); });
}

fi_weft_counters Actor::counters() {
  return with([](Node& node) {
    void* ops = nullptr;
    succeed(fi_open_ops(&node.ep->fid, FI_WEFT_OPS_STAT, 0, &ops, nullptr), "fi_open_ops");
    fi_weft_counters counters{};
    succeed(static_cast<fi_weft_ops_stat*>(ops)->read(node.ep, &counters, sizeof counters), "read");
    return counters;
  });
}

void Actor::cancel(Ticket ticket) {
  with([=](Node& node) { node.ledger.cancel(node.ep, ticket); });
}

Event Actor::next_event() {
  return with([](Node& node) { return node.next_event(); });
}

std::optional<Event> Actor::poll_event() {
  return with([](Node& node) { return node.poll_event(); });
}

void Actor::set_busy(bool busy) {
  call([=](Resident& resident) { resident.busy = busy; });
}

Ticket Actor::post_series(const Operation& first, size_t count) {
  return with([=](Node& node) {
    const Ticket ticket = node.post(first);
    for (Operation next = first; ++next.data < first.data + count;) node.post(next);
    return ticket;
  });
}

size_t Actor::receive_series(const Operation& first, size_t count) {
  return with([=](Node& node) {
    size_t good = 0;
    for (; good < count; ++good) {
      const Outcome outcome = node.run({Kind::kReceive, FI_ADDR_UNSPEC, first.size, first.tag});
      if (!outcome.good() || outcome.data != first.data + good) break;
    }
    return good;
  });
}

bool delivers(Actor& from, Actor& to, size_t size) {
  static uint64_t serial = 0;
  const Ticket receive = to.post({Kind::kReceive, FI_ADDR_UNSPEC, size, kProbeTag});
  if (!from.run({Kind::kSend, from(to), size, kProbeTag, FI_DELIVERY_COMPLETE, ++serial}).good()) {
    return to.cancel(receive), false;
  }
  const Outcome received = to.wait(receive);
  return received.good() && received.size == size && received.data == serial;
}

void flush(Actor& from, Actor& to) {
  REQUIRE(from.run({Kind::kSend, from(to), 0, kFlushTag, FI_DELIVERY_COMPLETE}).good());
}

void trigger_fault(Actor& actor) {
  const Operation read{.kind = Kind::kRead, .peer = actor(actor), .window = actor.window};
  actor.with([=](Node& node) {
    for (int left = std::stoi(kAtWill); left >= 0; --left) {
      const Ticket ticket = node.post(read);
      const Deadline patience(300ms);
      if (!poll_until(patience, [&] { return node.drive(), node.ledger[ticket].ended; }) ||
          node.ledger[ticket].failed()) {
        return;
      }
    }
    expect(false, "the fault happens");
  });
}

}  // namespace weft::faults
