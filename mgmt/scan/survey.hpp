#pragma once

#include <deque>
#include <map>

#include "mgmt/scan/window.hpp"

namespace weft::mgmt {

// What a scan knows, and what it has yet to ask. It sends nothing itself.
class Survey {
 public:
  Survey(const DiscoveryOptions& options, const NodeInfo& start);

  // Cables to follow, and other questions, each in breadth-first order.
  std::deque<PortRef> probes;
  std::deque<Question> reads;

  const Topology& topology() const noexcept { return topology_; }
  Route route_for(Question question) const;
  void learn(const Answer& answer);
  void add_gap(PortRef where, std::string_view what);
  Topology finish() &&;

 private:
  struct Visit {
    Route route;
    uint8_t arrival_port = 0;
    unsigned hops = 0;
    // A switch's. Until port 0 has said, a speed field that is not zero is believed.
    Capabilities capabilities{.extended_speeds = true};
  };

  void learn_data(Question question, Bytes data);
  void learn_failure(Question question, const MadError& error);
  void learn_neighbour(PortRef near, NodeInfo info);
  void learn_port(PortRef ref, Bytes data);
  void go_on_from(PortRef ref);
  bool looks_back_from(PortRef ref) const;
  bool fits(NodeId node, const NodeInfo& info) const;
  NodeId identify(const NodeInfo& info, const Visit& visit);
  NodeId add(const NodeInfo& info, const Visit& visit);
  void explore(NodeId node);
  void arrive_at(PortRef ref, const NodeInfo& info);
  void reconcile(const Cable& cable);

  unsigned max_hops_;
  Topology topology_;
  std::vector<Visit> visits_;  // by node
  std::map<uint64_t, NodeId> by_guid_;
  std::map<uint64_t, NodeId> twins_;  // the latest other node with a GUID in by_guid_
  std::vector<Gap> unfollowed_;       // gaps, unless the cable is found from its far end
};

}  // namespace weft::mgmt
