// What the links of a live subnet carry, from two readings of their counters.
#pragma once

#include <iosfwd>
#include <weft/mgmt/discovery.hpp>

namespace weft::mgmt {

struct Sample {
  CounterCapabilities capabilities;
  TrafficCounters counters;
  TimePoint time;
};
using Samples = std::map<PortRef, Sample>;

struct PortTraffic {
  PortRef port;
  double seconds = 0;    // between this port's two readings
  TrafficCounters rise;  // a stuck count may have risen by more
};

// Both read the ports that have a cable, and add a gap for each that does not answer. The second
// asks only those that answered the first. They need kPerformance.
Samples sample_traffic(Transport& clock, MadPort& port, Topology& topology,
                       const OnProgress& on_progress = {});
std::vector<PortTraffic> traffic_since(const Samples& earlier, Transport& clock, MadPort& port,
                                       Topology& topology, const OnProgress& on_progress = {});

// The busiest, the most congested and the most erroring ports, and those with stuck counters: at
// most `count` of each.
void write_top(std::ostream& out, const Topology& topology, const std::vector<PortTraffic>& traffic,
               size_t count);
void write_top_json(std::ostream& out, const Topology& topology,
                    const std::vector<PortTraffic>& traffic, size_t count);

}  // namespace weft::mgmt
