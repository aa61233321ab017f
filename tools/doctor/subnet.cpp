#include <fmt/core.h>

#include <weft/mgmt/checks.hpp>
#include <weft/mgmt/discovery.hpp>

#include "checks.hpp"

namespace weft::tools::doctor {
namespace {

mgmt::Topology scan_from(const Port& port) {
  ProgressLine line(false);
  const auto show = [&](const mgmt::Progress& progress) {
    if (line.is_due()) line.show(fmt::format("Scanning the subnet: {} nodes", progress.nodes));
  };
  const std::unique_ptr<mgmt::Transport> transport = mgmt::umad_transport();
  const mgmt::DiscoveryOptions options{.port = {port.device, port.number}};
  mgmt::Topology topology = mgmt::discover(*transport, options, show);
  mgmt::MadPort counters(*transport, options.port, {mgmt::MadClass::kPerformance},
                         options.patience);
  mgmt::read_error_counters(counters, topology, show);
  return topology;
}

Findings judge_subnet(const Port& port, const mgmt::Topology& topology) {
  constexpr size_t kShown = 5;
  const std::vector<mgmt::Finding> faults = mgmt::check(topology);
  Findings findings;
  if (faults.empty()) {
    for (const std::string& doubt : mgmt::doubts(topology)) {
      findings.push_back({Level::kNote, "subnet", "doubt: " + doubt,
                          "`weft topo diff` against an earlier scan shows what was lost."});
    }
    if (!findings.empty()) return findings;
    return {{Level::kOk, "subnet", "no faults seen from " + port.name()}};
  }
  for (size_t i = 0; i < std::min(faults.size(), kShown); ++i) {
    findings.push_back({Level::kWarning, "subnet",
                        fmt::format("{}: {}", name_of(faults[i].kind), faults[i].message)});
  }
  findings.back().cure = fmt::format(
      "Tell the fabric's administrator. `weft topo check -C {} -P {}` lists the faults: {} in all.",
      port.device, port.number, faults.size());
  return findings;
}

}  // namespace

// A fault somewhere in the subnet need not touch a job, so none is a problem.
Findings check_subnet(const Port& port) {
  if (port.link_layer != "InfiniBand" || port.state == "DOWN") return {};
  try {
    return judge_subnet(port, scan_from(port));
  } catch (const mgmt::Error& error) {
    return {{Level::kNote, "subnet", fmt::format("not checked: {}", error.what()),
             "A job does not need this. Root can run `weft topo check`."}};
  }
}

}  // namespace weft::tools::doctor
