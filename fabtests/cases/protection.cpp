// Keys, bounds and access rights. A violation may end the connection, so each has its own.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::fabtests {
namespace {

enum class Fault { key, past_end, before_start, wraps, right, closed };

constexpr size_t region_size = 1000;

// What is tried: an RMA operation in `direction`, or else an atomic that needs the same right.
struct Attempt {
  uint64_t direction;
  const Atomic* atomic = nullptr;

  size_t size() const { return atomic ? atomic->type.size : region_size; }
};

Windows spoil(Windows remote, Fault fault, const Attempt& attempt) {
  fi_rma_iov& window = remote.front();
  const size_t step = attempt.atomic ? attempt.size() : 1;
  window.len = attempt.size();
  if (fault == Fault::key) window.key ^= 0x55;
  if (fault == Fault::past_end) window.addr += region_size - window.len + step;
  if (fault == Fault::before_start) window.addr -= step;
  if (fault == Fault::wraps) window.addr = UINT64_MAX - 7;
  return remote;
}

// Returns the error of the completion, which the fixture finds by its context.
int attempt_access(const Endpoint& ep, const Attempt& attempt, const Windows& remote) {
  const Post post{.form = Form::msg,
                  .flags = attempt.direction == FI_WRITE ? ep.node().setup.op_flags : 0};
  if (attempt.atomic) {
    const AtomicCall call(ep, *attempt.atomic, remote, 1, 0, post);
    return ep.cq().wait_any_status(call.operation).err;
  }
  const Posted transfer = ep.access(attempt.direction, {region_size, 2}, remote, post);
  const int error = ep.cq().wait_any_status(transfer->operation).err;
  transfer->buffer.verify_guards();
  return error;
}

// Below FI_DELIVERY_COMPLETE, a write may be reported as complete once it has left.
void violate(const Node& node, const Attempt& attempt, Fault fault) {
  constexpr const char* faults[] = {
      "a wrong key",        "a range past the end", "a range before the start",
      "a range that wraps", "a missing right",      "a closed region"};
  const bool read = attempt.direction == FI_READ;
  const Note note((attempt.atomic ? attempt.atomic->name()
                   : read         ? "read"
                                  : "write") +
                  " with " + faults[static_cast<int>(fault)]);
  const Endpoint ep = linked_endpoint(node);
  const uint64_t withheld = read ? FI_REMOTE_READ : FI_REMOTE_WRITE;
  Target target(node, {region_size},
                fault == Fault::right ? remote_rights & ~withheld : remote_rights);
  target.buffer.fill(1);
  if (fault == Fault::closed) target.regions.clear();
  const Windows remote = spoil(target.trade(), fault, attempt);
  if (node.side.client) {
    const int error = attempt_access(ep, attempt, remote);
    if (read || node.setup.op_flags == FI_DELIVERY_COMPLETE) check(error != 0, "the access fails");
    for (const auto& [event, counter] : node.counters)
      counter.expect(0, event == attempt.direction);
  }
  node.barrier();
  if (node.setup.op_flags != FI_DELIVERY_COMPLETE) node.cq.settle();
  // The part of a write that lies inside the region may land.
  const bool overlaps =
      !read && !attempt.atomic && (fault == Fault::past_end || fault == Fault::before_start);
  overlaps ? target.buffer.verify_guards() : target.buffer.verify(1, region_size);
  node.barrier();
}

Setup strictest(const Side& side, uint64_t caps) {
  const Setup delivered{.caps = caps, .op_flags = FI_DELIVERY_COMPLETE};
  return offered(side, delivered) ? delivered : Setup{.caps = caps};
}

void rma_protection(Side& side) {
  const Node node(side, strictest(side, FI_RMA));
  for (Fault fault : {Fault::key, Fault::past_end, Fault::before_start, Fault::wraps, Fault::right,
                      Fault::closed}) {
    for (uint64_t direction : {FI_WRITE, FI_READ}) violate(node, {direction}, fault);
  }
}

void atomic_protection(Side& side) {
  const Node node(side, strictest(side, FI_ATOMIC));
  for (Fault fault : {Fault::key, Fault::past_end, Fault::right}) {
    violate(node, {FI_WRITE, &atomic_add}, fault);
  }
  for (Fault fault : {Fault::before_start, Fault::wraps, Fault::right}) {
    violate(node, {FI_READ, &fetch_add}, fault);
  }
  violate(node, {FI_READ, &compare_swap}, Fault::closed);
}

// A failure goes to the error count of its own kind of operation, and to nothing else.
void counted_errors(Side& side) {
  for (uint64_t direction : {FI_WRITE, FI_READ}) {
    const Node node(side, {.caps = FI_RMA,
                           .op_flags = FI_DELIVERY_COMPLETE,
                           .counted = FI_SEND | FI_READ | FI_WRITE});
    violate(node, {direction}, Fault::key);
  }
}

// An error entry is due even where no completion was asked for.
void silent_failure(Side& side) {
  const Link link(side, {.caps = FI_RMA, .selective = true});
  const Target target(link.node, {region_size});
  const Windows remote = spoil(target.trade(), Fault::key, {FI_READ});
  if (link.client) check(attempt_access(link.ep, {FI_READ}, remote) != 0, "the read fails");
  link.node.barrier();
}

Fid<fid_mr> register_as(const Node& node, const Buffer& buffer, uint64_t key) {
  Fid<fid_mr> region = open_fid<fid_mr>("fi_mr_reg", [&](auto** mr) {
    return fi_mr_reg(node.domain.get(), buffer.data(), buffer.size(), remote_rights, 0, key, 0, mr,
                     nullptr);
  });
  check_eq(fi_mr_key(region.get()), key, "the key");
  return region;
}

// No key or address is exchanged. A key is taken until its region closes, and then names the next.
void chosen_keys(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_RMA}));
  const Node& node = link.node;
  const size_t key_bits = 8 * std::min(node.info->domain_attr->mr_key_size, sizeof(uint64_t));
  check(key_bits > 0, "keys have a size");
  const uint64_t high_key = uint64_t{1} << (key_bits - 1);
  uint64_t id = 0;
  for (uint64_t key : {uint64_t{0}, high_key, uint64_t{0}}) {
    const Buffer first(node, {region_size}, 0);
    const Buffer second(node, {region_size}, 0);
    const Fid<fid_mr> regions[] = {register_as(node, first, key), register_as(node, second, 1)};
    fid_mr* duplicate = nullptr;
    check_status(fi_mr_reg(node.domain.get(), second.data(), 8, remote_rights, 0, key, 0,
                           &duplicate, nullptr),
                 -FI_ENOKEY, "registering a key in use");
    node.barrier();
    ++id;
    if (link.client)
      link.ep.finish(link.ep.access(FI_WRITE, {small_size, id}, {{0, small_size, key}}));
    link.flush();
    first.verify(id, link.client ? 0 : small_size);
    second.verify(0, 0);
  }
}

}  // namespace

void add_protection_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, own_keys, msg}, "rma_protection", rma_protection);
  catalog.add({rdm, own_keys, msg}, "atomic_protection", atomic_protection);
  catalog.add({rdm, own_keys, msg}, "counter_errors", counted_errors);
  catalog.add({rdm, own_keys, msg}, "rma_silent_failure", silent_failure);
  catalog.add({own_keys}, "chosen_keys", chosen_keys);
}

}  // namespace weft::fabtests
