#pragma once

#include <filesystem>

#include "tests/faults/actor.hpp"
#include "util/stat_wire.hpp"

namespace weft::faults {

// Hosts that each have several of softverbs' NICs, and the switches that fail them. Port P of host
// H is 127.P+1.0.H, so ports of one number share a subnet.
class Switchboard {
 public:
  Switchboard();
  Switchboard(const Switchboard&) = delete;
  ~Switchboard() { std::filesystem::remove_all(folder_); }

  // Each of `nics` is GIGABITS[:NODE]. The domain is on port `home`.
  Environment host(int number, const std::vector<std::string>& nics, Environment more = {},
                   int home = 0) const;
  // `how` is cut, down or gone.
  void fail(int host, int port, const std::string& how) const;
  void restore_all() const;

 private:
  std::filesystem::path folder_;
};

// The ports of the actor's endpoint as `weft stat` has them, the domain's own first.
std::vector<stat_wire::Port> ports_of(Actor& actor);

using Shares = std::vector<int>;  // percentages, by port
// Of the bytes that `transfer` makes the actor's ports carry.
Shares shares_of(Actor& actor, const std::function<void()>& transfer);

}  // namespace weft::faults
