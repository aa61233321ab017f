#pragma once

#include <weft/mgmt/checks.hpp>

#include "mgmt/analysis/structure.hpp"

namespace weft::mgmt {

using Findings = std::vector<Finding>;

// What the checks of the links conclude.
class Verdict {
 public:
  // The ways in which a fault can look just like a design.
  enum class Doubt {
    kRoomBelow,
    kRoomAbove,
    kFewerUplinks,
    kIrregular,
    kFewerHosts,
    kOlderSwitch,
    kOlderEnd,
    kSlowerHosts,
    kNoRate,
  };

  Findings findings;

  // A large fabric repeats each doubt many times, so only the first is kept, with a count.
  void doubt(Doubt kind, const std::string& message);
  std::vector<std::string> doubts() const;

 private:
  std::map<Doubt, std::pair<std::string, size_t>> doubts_;
};

void find_missing_uplinks(const Structure& structure, Verdict& verdict);
void find_missing_switches(const Structure& structure, Verdict& verdict);
// Leaves out the ports that the findings so far account for.
void find_down_ports(const Structure& structure, bool all_ports, Verdict& verdict);
void find_slow_links(const Topology& topology, Verdict& verdict);

// "symbol_errors 500, link_downed 2": the counts that are above `tolerated`, or stuck.
std::string describe_errors(const ErrorCounts& counts, uint16_t tolerated);
std::string id_of(const Topology& topology, const Finding& finding);
void sort_by_kind(Findings& findings);

}  // namespace weft::mgmt
