// Atomics on one address: in order from one peer, and indivisible among several.
#include <algorithm>
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/atomic.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

struct Word : Target {
  explicit Word(const Node& owner) : Target(owner, {8}) { buffer.store(to_bytes(uint64_t{0})); }

  uint64_t value() const { return from_bytes<uint64_t>(buffer.load()); }
};

// Operations that do not commute, all in flight at once. Each result shows all that came before.
void atomics_in_order(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC,
                         .order = FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |
                                  FI_ORDER_ATOMIC_WAW});
  constexpr Atomic cycle[] = {atomic_add,
                              {Family::base, FI_PROD},
                              {Family::fetch, FI_ATOMIC_READ},
                              {Family::base, FI_BXOR},
                              compare_swap,
                              {Family::base, FI_ATOMIC_WRITE},
                              fetch_add};
  const Word word(link.node);
  const Windows remote = word.trade();
  std::deque<AtomicCall> calls;
  std::vector<std::string> results;
  std::string model = to_bytes(uint64_t{0});
  for (uint64_t step = 0; step < 40 * std::size(cycle); ++step) {
    const Atomic& atomic = cycle[step % std::size(cycle)];
    const bool base = atomic.family == Family::base;
    const Operands values{model, to_bytes(2 * step + 3), model};
    calls.emplace_back(link.ep, atomic, values, remote,
                       Post{.form = base && step % 2 ? Form::inject : Form::plain});
    results.push_back(base ? "" : model);
    model = outcome(atomic.op, atomic.type, values);
  }
  for (size_t i = 0; i < calls.size(); ++i)
    check_bytes(calls[i].finish(), results[i], "the value fetched");
  link.node.barrier();
  check_bytes(word.buffer.load(), model, "the target");
}

// No ordering is asked for: only the fence makes the sum wait for the slow write under it.
void fenced_atomic(Side& side) {
  const Link link(side, {.caps = FI_RMA | FI_ATOMIC | FI_FENCE, .order = 0});
  const Post fenced{.form = Form::msg, .flags = FI_FENCE};
  const size_t size = link.node.capped(large_size) / 8 * 8;
  const Target target(link.node, {size});
  const Windows remote = target.trade();
  const Windows last = slice(remote, size - 8, 8);
  std::string written(8, '\0');
  write_pattern(written.data(), 8, 1, size - 8);
  const Posted write = link.ep.access(FI_WRITE, {size, 1}, remote);
  const AtomicCall add(link.ep, atomic_add, last, 5, 0, fenced);
  const Posted read = link.ep.access(FI_READ, {8}, last, fenced);
  link.ep.finish(write);
  add.finish();
  link.node.cq.wait(read->operation);
  check_eq(from_bytes<uint64_t>(read->buffer.load()), from_bytes<uint64_t>(written) + 5, "the sum");
  link.node.barrier();
}

constexpr size_t tickets_each = 30;

// Increments the word, by turns with a sum and with a compare-and-swap, and returns what it found.
std::string draw_tickets(const Endpoint& ep, const Windows& word, fi_addr_t owner) {
  const Post post{.address = owner};
  std::string tickets;
  for (size_t drawn = 0; drawn < tickets_each; drawn += 2) {
    uint64_t guess = AtomicCall(ep, fetch_add, word, 1, 0, post).fetched();
    tickets += to_bytes(guess++);
    for (uint64_t found = 0;
         (found = AtomicCall(ep, compare_swap, word, guess + 1, guess, post).fetched()) != guess;) {
      guess = found;
      check_deadline("a compare-and-swap to succeed");
    }
    tickets += to_bytes(guess);
  }
  return tickets;
}

// Every value from 0 up was found exactly once.
void check_tickets(const Node& node, const Word& word, const std::vector<std::string>& drawn) {
  std::string all;
  for (const std::string& tickets : drawn) all += tickets;
  all += node.exchange(all);
  std::vector<uint64_t> tickets;
  for (size_t at = 0; at < all.size(); at += 8)
    tickets.push_back(from_bytes<uint64_t>(all.substr(at, 8)));
  check(!tickets.empty(), "tickets were drawn");
  std::sort(tickets.begin(), tickets.end());
  for (size_t i = 0; i < tickets.size(); ++i) check_eq(tickets[i], i, "the next ticket");
  if (!node.side.client) check_eq(word.value(), tickets.size(), "the word");
}

// The server's word is shared by threads of the client, each with its own endpoint, and by threads
// of the server, which share the endpoint that is also the target.
void competing_peers(Side& side) {
  const Link link(side, {.caps = FI_ATOMIC, .threads = true});
  const Node& node = link.node;
  const Word word(node);
  const Windows theirs = word.trade();
  const fi_addr_t owner = link.client ? link.ep.peer : node.insert(link.ep.name());
  std::deque<Endpoint> endpoints;
  for (size_t i = 0; i < thread_count; ++i) {
    const std::string name = node.exchange(link.client ? endpoints.emplace_back(node).name() : "");
    if (!link.client) node.insert(name);
  }
  node.barrier();
  std::vector<std::string> drawn(thread_count);
  in_threads([&](size_t thread) {
    drawn[thread] = link.client ? draw_tickets(endpoints[thread], theirs, owner)
                                : draw_tickets(link.ep, word.windows, owner);
  });
  check_tickets(node, word, drawn);
  node.barrier();
}

void competing_connections(Side& side) {
  const Node node(side, {.caps = FI_ATOMIC, .threads = true});
  const std::vector<Endpoint> endpoints = connect_endpoints(node, 2);
  const Word word(node);
  const Windows theirs = word.trade();
  std::vector<std::string> drawn(thread_count);
  if (side.client) {
    in_threads([&](size_t thread) {
      drawn[thread] = draw_tickets(endpoints[thread % 2], theirs, FI_ADDR_UNSPEC);
    });
  }
  check_tickets(node, word, drawn);
  node.barrier();
}

}  // namespace

void add_atomicity_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm}, "atomic_order", atomics_in_order);
  catalog.add({rdm, own_keys}, "atomic_fence", fenced_atomic);
  catalog.add({rdm}, "atomic_threads", competing_peers);
  catalog.add({msg}, "atomic_threads", competing_connections);
}

}  // namespace weft::fabtests
