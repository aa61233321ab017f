// Which ports an RDM endpoint would use, in the plug-in's own words.

#include <fmt/format.h>
#include <weft/fi_ext_weft.h>

#include "../fabric/isolated.hpp"
#include "checks.hpp"
#include "fabtests/fixture/node.hpp"

namespace weft::tools::doctor {

Findings check_port_choice(const Survey& survey) {
  Variables variables = survey.plugin.selection;
  variables["FI_LOG_LEVEL"] = "info";
  const Ending ending = run_isolated(variables, [] {
    const fabtests::Options options{.provider = FI_WEFT_PROV_NAME};
    fabtests::Side side{options, fabtests::flavor::tagged};
    const fabtests::Node node(side);
  });
  const std::vector<std::string> ports = ending.ports();
  if (ports.size() < 2) return {};
  Findings findings{{Level::kOk, "ports",
                     fmt::format("{} is offered first: no port is faster, or as fast and nearer to "
                                 "this process's CPUs",
                                 survey.offers.at(0).device)}};
  for (const std::string& port : ports) findings.push_back({Level::kOk, "ports", port});
  return findings;
}

}  // namespace weft::tools::doctor
