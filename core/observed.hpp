#pragma once

#include <mutex>
#include <vector>

#include "util/stat_wire.hpp"

namespace weft {

using stat_wire::Wait;

[[gnu::always_inline]] inline void count_message(fi_weft_traffic& traffic, size_t bytes) noexcept {
  ++traffic.messages;
  traffic.bytes += bytes;
}

// A copy of counters that another thread may be changing.
fi_weft_counters load_relaxed(const fi_weft_counters& counters) noexcept;

// An endpoint, as `weft stat` sees it. A query is handled on the connection thread, which must not
// take the endpoint's lock. So the reply has the list of waiting operations that the endpoint made
// after the previous query.
class Observed {
 public:
  // Fills in the endpoint's part of a reply, and schedules a new list.
  void answer_stat(stat_wire::Answer& answer);
  void set_waits(std::vector<Wait> waits) noexcept;

  uint64_t stat_id = 0;  // assigned by the socket that handles the queries

 protected:
  ~Observed() = default;

  // Fills in the type, the device, the address and the counters.
  virtual void fill_in(stat_wire::Answer& answer) = 0;
  // Makes the next poll call set_waits().
  virtual void ask_for_waits() noexcept = 0;

 private:
  std::mutex mutex_;
  uint64_t listings_ = 0;
  std::vector<Wait> waits_;
};

}  // namespace weft
