#pragma once

#include <map>
#include <thread>

#include "tests/faults/process.hpp"
#include "tests/support/catch.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::faults {

// A process with a node.
class Actor : public Process {
 public:
  explicit Actor(const Environment& environment = {}, const Shape& shape = {});

  template <class Fn>
  auto with(Fn fn) {
    return call([fn](Resident& resident) { return fn(*resident.node); });
  }

  // Its index in the AV, where it is inserted once.
  fi_addr_t index_of(const Address& peer);
  fi_addr_t operator()(const Actor& peer) { return index_of(peer.name); }

  Ticket post(const Operation& operation);
  Outcome wait(Ticket ticket);
  Outcome run(const Operation& operation) { return wait(post(operation)); }
  Milliseconds wait_for_all();
  // These two do not make progress.
  Outcome outcome(Ticket ticket);
  size_t pending();
  fi_weft_counters counters();
  void cancel(Ticket ticket);
  Event next_event();
  std::optional<Event> poll_event();

  // A busy one makes no call of its own accord.
  void set_busy(bool busy);
  // The messages have CQ data that counts up from `first.data`. Returns the first ticket.
  Ticket post_series(const Operation& first, size_t count);
  // Receives such a series, and returns how many came intact and in order.
  size_t receive_series(const Operation& first, size_t count);

  Address name;
  Window window;

 private:
  std::map<Address, fi_addr_t> indices_;
};

// Whether a message gets from one to the other, with success at both ends.
bool delivers(Actor& from, Actor& to, size_t size = 8);
// Returns once whatever `from` has sent so far is with `to`.
void flush(Actor& from, Actor& to);

// For an actor whose SOFTVERBS_FAULTS has kAtWill as the number of `silence` or `port_down`.
inline constexpr const char* kAtWill = "2000";
void trigger_fault(Actor& actor);

// Long enough for something that ought not to happen.
inline void linger_a_little() { std::this_thread::sleep_for(100ms); }

}  // namespace weft::faults
