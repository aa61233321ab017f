#pragma once

#include <map>
#include <vector>

#include "util/fd.hpp"
#include "util/stat_wire.hpp"

namespace weft::verbs {

using stat_wire::Wait;

[[gnu::always_inline]] inline void count_message(fi_weft_traffic& traffic, size_t bytes) noexcept {
  ++traffic.messages;
  traffic.bytes += bytes;
}

// A copy of counters that another thread may be changing.
fi_weft_counters glance_at(const fi_weft_counters& counters) noexcept;

// An endpoint, as `weft stat` sees it. The calls come under the CmService's mutex, which guards the
// members too, and never under the endpoint's Progress.
class Observed {
 public:
  // Fills in the type, the device, the address and the counters.
  virtual void fill_in(stat_wire::Answer& answer) = 0;
  // Has the next poll call set_waits().
  virtual void ask_for_waits() noexcept = 0;

  void set_waits(std::vector<Wait> waits) noexcept {
    waits_ = std::move(waits);
    ++listings_;
  }

 protected:
  ~Observed() = default;

 private:
  friend class StatSocket;

  uint64_t id_ = 0;
  uint64_t listings_ = 0;
  std::vector<Wait> waits_;
};

// Answers the same user's `weft stat`, on the connection thread and under its mutex.
class StatSocket {
 public:
  // If the socket cannot be had, weft works on without it.
  StatSocket();

  int fd() const noexcept { return socket_.get(); }
  void answer();

  void add(Observed& endpoint);
  // Does nothing if it has not been added.
  void remove(const Observed& endpoint) noexcept { endpoints_.erase(endpoint.id_); }

 private:
  stat_wire::Answer::Outcome look_up(uint64_t from, stat_wire::Answer& answer);

  Fd socket_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Observed*> endpoints_;
};

}  // namespace weft::verbs
