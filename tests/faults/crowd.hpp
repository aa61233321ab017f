#pragma once

#include "tests/faults/actor.hpp"

namespace weft::faults {

// Small buffers, for processes that have many endpoints or come in numbers.
inline const Environment kFrugal{"FI_WEFT_RECEIVE_BUFFERS=64", "FI_WEFT_EAGER_SIZE=256"};

// Many peers in a few processes. They make no calls, so what is sent to them must not need any.
class Crowd {
 public:
  explicit Crowd(size_t size, const Environment& environment = kFrugal);

  // Inserts them all in the hub's AV, at consecutive indices, and returns the first.
  fi_addr_t introduce_to(Actor& hub) const;
  size_t size() const { return names_.size(); }
  Window window_of(size_t index) const;
  void stop() const;
  void kill();

 private:
  std::deque<Actor> processes_;
  std::vector<Address> names_;
};

// Sends to each of these peers at once, and returns the seconds until all have acknowledged.
double connect_all(Actor& hub, fi_addr_t first, size_t count);

// Heap bytes that one connected queue pair of soft0 takes, with its rdma_cm id.
ptrdiff_t soft_queue_pair_bytes();

}  // namespace weft::faults
