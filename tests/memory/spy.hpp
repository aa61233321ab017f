#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "tests/memory/pages.hpp"

// Stands between the provider and libibverbs, to see what it asks of the device and to make the
// device fail. The plug-in's own soft0 is out of its reach, so cases tagged [spy] need a system
// device: rxe0, or `standin0`, which is softverbs-run's soft0 under a name that weft takes for a
// NIC.
namespace weft::memory_test::spy {

inline constexpr unsigned kRemoteRights =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

struct Grant {
  bool overlaps(Span span) const {
    return address < address_of(span) + span.size() && address_of(span) < address + length;
  }

  uintptr_t address;
  size_t length;
  unsigned access;
  uint32_t key;
};
using Grants = std::vector<Grant>;

// What has happened since the last forget().
struct History {
  Grants registrations;
  Grants binds;
  size_t windows_made = 0;
  std::vector<std::vector<uint32_t>> local_invalidations;  // the keys of each post
  std::vector<uint32_t> remote_invalidations;
};

History history();
void forget();
size_t registrations_of(Span span);

// What exists now.
Grants regions();
Grants regions_over(Span span);
size_t windows();
// Those that have been bound, and that no polled completion has since reported as invalidated.
size_t bound_windows();

enum class Fault {
  kErrorAtRequest,     // the queue pair fails just before a work request
  kErrorAtCompletion,  // the queue pair fails just after a completion
  kRefusedRequest,     // a chain is posted only up to this work request
  kRefusedRegion,
  kRefusedWindow,
};

// Strikes once, at the `nth` opportunity from now.
void inject(Fault fault, size_t nth);
// Returns whether it had struck.
bool disarm();

// Each of these lasts for the rest of the process.
void refuse_regions_over(Span span);
void refuse_windows();
void hide_remote_invalidation();
// For these RC operations. Call it before anything is opened. The device below still pins.
void claim_on_demand_paging(uint32_t operations);
void claim_no_copy_on_fork();

// Whether ibv_fork_init was called, and before any registration.
bool prepared_for_fork();

}  // namespace weft::memory_test::spy
