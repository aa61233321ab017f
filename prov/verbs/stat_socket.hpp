#pragma once

#include <map>

#include "core/observed.hpp"
#include "util/fd.hpp"

namespace weft::verbs {

// Answers the same user's `weft stat`, on the connection thread and under its mutex.
class StatSocket {
 public:
  // If the socket cannot be had, weft works on without it.
  StatSocket();

  int fd() const noexcept { return socket_.get(); }
  void answer();

  void add(Observed& endpoint);
  // Does nothing if it has not been added.
  void remove(const Observed& endpoint) noexcept { endpoints_.erase(endpoint.stat_id); }

 private:
  stat_wire::Answer::Outcome look_up(uint64_t from, stat_wire::Answer& answer);

  Fd socket_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Observed*> endpoints_;
};

}  // namespace weft::verbs
