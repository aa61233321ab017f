#pragma once

#include <infiniband/verbs.h>

#include <cstddef>

// The faults that SOFTVERBS_FAULTS asks for. It is read once, and counts are for the process.
namespace weft::softverbs {

enum class Call { kAllocPd, kRegMr, kCreateCq, kCreateSrq, kCreateQp, kPostSend, kPostRecv };

// Why the variable is unusable, or null. There is then no device.
const char* faults_problem() noexcept;

// Counts a control call, and throws ENOMEM if it is the one to fail.
void count_call(Call call);

// Replaces the posting calls with ones that count, if any fault is asked for.
void add_posting_faults(ibv_context_ops& ops) noexcept;

bool port_is_down() noexcept;
// These count a lookup of an address or a route, one of an address, and a connection request.
bool lookup_fails() noexcept;
bool misses_arp_reply() noexcept;
bool request_is_stale() noexcept;

// A region's or a queue's share of the locked-memory limit. Throws ENOMEM if there is no room.
class LockedMemory {
 public:
  LockedMemory(const void* address, size_t size);
  LockedMemory(const LockedMemory&) = delete;
  LockedMemory& operator=(const LockedMemory&) = delete;
  ~LockedMemory();

 private:
  size_t bytes_;
};

}  // namespace weft::softverbs
