#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "prov/verbs/memory/range.hpp"
#include "util/fd.hpp"

namespace weft::verbs {

// Learns from userfaultfd when watched pages are unmapped, moved or discarded. Ranges are
// registered for write protection and never protected, so no page fault waits.
//
// A thread that unmaps such memory is blocked until the monitor's thread has read the event, and it
// may be holding any lock, the allocator's too. So the monitor's thread takes no lock and calls no
// library: it only writes to a ring. The owner serializes all calls except has_events().
class Monitor {
 public:
  struct Event {
    enum class Kind : uint8_t {
      kDiscarded,  // the pages are gone, and the mapping is still watched
      kUnmapped,
      kUnknown,  // a watched mapping has moved, or the ring has overflowed
    };
    Kind kind;
    Range range;
  };

  enum class State : uint8_t {
    kWatched,  // the pages lie in one private anonymous mapping that this monitor watches
    kOther,
    kBusy,  // events kept arriving, so the kernel gave no answer
  };

  Monitor() = default;
  ~Monitor() { stop(); }

  // Throws on a host that cannot do this.
  void start();
  // Ends all watching, also of pages that the owner has lost track of, and discards the events.
  void stop() noexcept;
  bool running() const noexcept { return thread_.joinable(); }

  // These take whole pages. Both fail, and change nothing, if the range holds a kind of memory that
  // cannot be watched, or memory that the application watches with a userfaultfd of its own.
  bool watch(const Range& pages) const noexcept;
  bool unwatch(const Range& pages) const noexcept;

  // This finds mappings that were replaced with no event, as by shmat(SHM_REMAP). Unless the answer
  // is kBusy, the ring then has every event whose effect the caller can have seen.
  State check(const Range& pages) const noexcept;

  bool has_events() const noexcept {
    return __atomic_load_n(&shared_.written, __ATOMIC_RELAXED) !=
           read_.load(std::memory_order_relaxed);
  }
  Event take_event() noexcept;

 private:
  static constexpr size_t kRingSize = 1024;

  struct Slot {
    uintptr_t start;
    uintptr_t end;
    uint8_t type;  // a UFFD_EVENT_ constant
  };

  // Reached by atomic builtins, as std::atomic's members would be calls in a debug build.
  struct Shared {
    uint64_t written;
    bool started;
    bool reading;          // an event may be out of the kernel, and not yet in the ring
    Slot ring[kRingSize];  // NOLINT(*-avoid-c-arrays)
  };

  void test_kernel() const;
  void run(int stop_descriptor) noexcept;

  int descriptor_ = -1;
  std::atomic<uint64_t> read_{0};
  std::optional<Signal> stop_;
  Shared shared_{};
  std::thread thread_;
};

}  // namespace weft::verbs
