// Runs the timed loops of weft-fabtests, in two processes.
#include <fmt/format.h>
#include <weft/fi_ext_weft.h>

#include <nlohmann/json.hpp>

#include "../fabric/isolated.hpp"
#include "../fabric/survey.hpp"
#include "fabtests/bench.hpp"
#include "results.hpp"

namespace weft::tools::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Row, bytes, latency_us, messages_per_second)

namespace {

const Offer& chosen_offer(const Survey& survey, const fabtests::Options& options) {
  for (const Offer& offer : survey.offers) {
    if (options.source.empty() || offer.address == options.source) return offer;
  }
  throw std::runtime_error(fmt::format("weft offers no device{}{} (see `weft doctor`)",
                                       options.domain.empty() ? "" : " named " + options.domain,
                                       options.source.empty() ? "" : " at " + options.source));
}

std::string memory_of(const fabtests::Options& options) {
  const auto [server, client] = options.on_gpu;
  return server == client ? (server ? "cuda" : "host") : (server ? "cuda,host" : "host,cuda");
}

std::vector<Row> measure_sizes(fabtests::Side& side, ProgressLine& progress) {
  using fabtests::Benchmark;
  const std::vector<size_t>& sizes = side.options.sizes;
  const bool shows_progress = !side.client || !side.options.connect.empty();
  const fabtests::Link link(side);
  fabtests::prepare_to_measure(link);
  std::vector<Row> rows;
  for (const size_t size : sizes) {
    if (shows_progress) {
      progress.show(
          fmt::format("Measuring size {} of {}: {} bytes", rows.size() + 1, sizes.size(), size));
    }
    rows.push_back({size, seconds_per_message(link, Benchmark::latency, size) * 1e6,
                    1 / seconds_per_message(link, Benchmark::rate, size)});
  }
  return rows;
}

// The server's report is the one that reaches both hosts.
std::vector<Row> run_sides(const fabtests::Options& options, const Variables& variables,
                           bool always_show_progress) {
  ProgressLine progress(always_show_progress);
  const auto body = [&](fabtests::Side& side) {
    fabtests::report(nlohmann::json(measure_sizes(side, progress)).dump());
  };
  const std::string place = options.listen + options.connect;
  if (!place.empty()) progress.show("Waiting for the other host at " + printable(place));
  const std::string plan = fmt::format("weft bench {} {} {}", memory_of(options),
                                       options.iterations, fmt::join(options.sizes, ","));
  const Ending ending = run_isolated(options, variables,
                                     {plan, fabtests::flavor::tagged, body, {.open_ended = true}});
  if (ending.succeeded) return nlohmann::json::parse(ending.report);
  std::string cause = ending.report;
  for (const std::string& warning : ending.warnings()) cause += "; weft logged: " + warning;
  throw std::runtime_error(cause);
}

}  // namespace

Results measure(fabtests::Options options, bool all_ports, bool always_show_progress) {
  if (!options.domain.empty()) set_variables({{"FI_WEFT_DEVICE", options.domain}});
  const Survey survey = take_survey();
  heed(check_software(survey));
  const std::string device = chosen_offer(survey, options).device;
  options.provider = FI_WEFT_PROV_NAME;
  Variables variables = all_ports ? survey.plugin.selection : survey.selecting_only(device);
  variables["FI_WEFT_SHARED_MEMORY"] = "0";
  return {device, all_ports, !options.listen.empty() || !options.connect.empty(),
          memory_of(options), run_sides(options, variables, always_show_progress)};
}

}  // namespace weft::tools::bench
