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
    kSuspect,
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
  // Other ports that it concerns, such as a missing cable's far end.
  std::vector<PortRef> also = {};
  // These two are from check() only, and are the same in any scan, whatever the nodes are called.
  // The first is the kind and the place, and the second changes when the fault gets worse.
  std::string id = {};
  std::string degree = {};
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

// If `before` has ports of that name and `now` has none of them, says which is missing and where
// it was. Otherwise empty.
std::string describe_absence(const Topology& before, const Topology& now, std::string_view name);

struct News {
  std::vector<Finding> fresh;  // those that are new, or have another degree
  std::vector<Finding> known;
  std::vector<Finding> gone;
};

// Sorts check()'s findings about `topology` by whether an earlier check had them.
News news_since(const std::vector<Finding>& earlier, const std::vector<Finding>& findings,
                const Topology& topology);

// What check() takes for the design, though a fault would look the same: the spines' last ports
// are empty both when they are spare and when the last leaf is dead. One line for each kind.
std::vector<std::string> doubts(const Topology& topology);

}  // namespace weft::mgmt
