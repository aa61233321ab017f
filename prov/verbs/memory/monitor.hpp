#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "prov/verbs/memory/range.hpp"
#include "util/fd.hpp"

namespace weft::verbs {

// Learns from userfaultfd when watched pages are unmapped, moved or dropped. Ranges are registered
// for write protection and never protected, so no page fault waits.
//
// Whoever unmaps such memory is blocked until our thread has read the event, and may be holding
// any lock, the allocator's too. So the thread takes no lock and calls no library: it only writes
// to a ring, which one reader at a time follows.
class Monitor {
 public:
  struct Change {
    Range range;
    bool unmapped;  // or else only its pages were dropped
  };

  // Null, with a log line, on a host that cannot do this.
  static std::unique_ptr<Monitor> start();
  ~Monitor();

  bool watch(const Range& whole_mappings) const noexcept;

  // After this returns true, the ring has every change that the caller can have seen the effect of.
  // The kernel lets an address be mapped again before it tells us, but refuses write protection
  // from then until we have read the event.
  bool catch_up() const noexcept;
  // The same with no system call, but it may miss an unmapping that has not returned yet.
  bool catch_up_roughly() const noexcept;

  bool has_news() const noexcept {
    return __atomic_load_n(&shared_.written, __ATOMIC_RELAXED) !=
           read_.load(std::memory_order_relaxed);
  }
  // If the ring has overflowed, everything has changed.
  Change take_news() noexcept;

 private:
  static constexpr size_t kRingSize = 1024;

  struct Slot {
    uintptr_t start;
    uintptr_t end;  // its lowest bit says "unmapped"
  };

  // Reached by atomic builtins, as std::atomic's members would be calls in a debug build.
  struct Shared {
    uint64_t written;
    bool reading;          // an event may be out of the kernel, and not yet in the ring
    Slot ring[kRingSize];  // NOLINT(*-avoid-c-arrays)
  };

  explicit Monitor(Fd descriptor);
  bool is_quiet() const noexcept;
  bool becomes_quiet() const noexcept;
  void run() noexcept;

  int descriptor_;
  std::atomic<uint64_t> read_{0};
  std::atomic<bool> running_{false};
  const pid_t owner_ = getpid();
  Mapping own_page_;
  Signal stop_;
  Shared shared_{};
  std::unique_ptr<std::thread> thread_;
};

}  // namespace weft::verbs
