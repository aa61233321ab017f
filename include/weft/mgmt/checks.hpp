// What is wrong with a subnet, and what has changed in it. Nothing here touches the fabric.
#pragma once

#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

struct Finding {
  enum class Kind {
    kIncomplete,
    // From check():
    kNoManager,
    kDuplicateGuid,
    kDuplicateLid,
    kInactive,
    kDown,
    kSlow,
    kErrors,
    // From diff():
    kLost,
    kAdded,
    kMoved,
    kDegraded,
    kChanged,
  };

  Kind kind;
  PortRef where;  // from diff(), in the later topology; none if it concerns no port there
  std::string message;
};

// Such as "duplicate-guid".
std::string_view name_of(Finding::Kind kind);

struct CheckOptions {
  // An empty switch port looks like one whose cable was pulled. Unless this is set, it is
  // reported only when something suggests that it should have a link.
  bool all_ports = false;
  uint16_t tolerated_errors = 0;  // for each counter
};

// Both give their findings in the order of Finding::Kind.
std::vector<Finding> check(const Topology& topology, const CheckOptions& options = {});
std::vector<Finding> diff(const Topology& before, const Topology& after);

}  // namespace weft::mgmt
