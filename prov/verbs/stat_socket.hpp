#pragma once

#include <map>

#include "core/observed.hpp"
#include "util/fd.hpp"

namespace weft::verbs {

// Answers the same user's `weft stat`, and tells `weft run --report` of the endpoints. All of it is
// under the connection thread's mutex.
class StatSocket {
 public:
  // If the socket cannot be had, weft works on without it.
  StatSocket();

  int fd() const noexcept { return socket_.get(); }
  void answer();

  void add(Observed& endpoint);
  // Does nothing if it has not been added.
  void remove(const Observed& endpoint) noexcept;
  // Gives the job's report the counters of the endpoints that are still open.
  void report_all() noexcept;

 private:
  stat_wire::Answer::Outcome look_up(uint64_t from, stat_wire::Answer& answer);

  Fd socket_;
  std::map<uint64_t, Observed*> endpoints_;
};

}  // namespace weft::verbs
