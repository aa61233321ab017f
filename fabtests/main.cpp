// The command line of weft-fabtests.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "fabtests/bench.hpp"
#include "fabtests/cases/catalog.hpp"
#include "fabtests/harness/runner.hpp"

namespace weft::fabtests {
namespace {

void add_common_options(CLI::App& app, Options& options) {
  app.add_option("-p,--provider", options.provider, "Exact provider name, as fi_info prints it");
  app.add_option("-d,--domain", options.domain, "Domain (device) name");
  app.add_option("-s,--source", options.source, "Local address for the endpoints");
  auto* listen = app.add_option("--listen", options.listen, "Be the server: wait at ADDR:PORT");
  app.add_option("--connect", options.connect, "Be the client of the server at ADDR:PORT")
      ->excludes(listen);
  app.add_option("--timeout", options.timeout, "Seconds allowed for each case")
      ->check(CLI::Range(0.001, 1e6))
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--threading", [&](const std::string& model) { options.thread_safe = model == "safe"; },
         "Threading model of single-threaded cases (default: domain)")
      ->check(CLI::IsMember({"safe", "domain"}));
  app.add_option_function<std::vector<std::string>>(
         "--memory", [&](const auto& kinds) { options.place_buffers(kinds); },
         "Where the buffers are: of both sides, or of the server and of the client (default: host)")
      ->delimiter(',')
      ->expected(1, 2)
      ->check(CLI::IsMember({"host", "cuda"}));
}

// Checked as signed, because a negative number would wrap round.
CLI::Range at_least(int64_t least) { return {least, INT64_MAX}; }

void add_suite_options(CLI::App& app, Options& options) {
  app.add_option("--only", options.only, "Run only the cases that match one of these globs");
  app.add_option("--skip", options.skip, "Leave out the cases that match one of these globs");
  app.add_flag("--list", options.list, "Print the selected cases and exit");
  app.add_flag("--no-skips", options.no_skips, "Fail a case that the provider declines");
  app.add_option("--max-size", options.max_size, "Largest message, in bytes")
      ->check(at_least(1024));
}

void set_iterations(Options& options, const std::vector<size_t>& counts) {
  if (counts.size() == 1) {
    options.iterations = counts[0];
  } else if (counts.size() == options.sizes.size()) {
    for (size_t i = 0; i < counts.size(); ++i) {
      options.iterations_by_size[options.sizes[i]] = counts[i];
    }
  } else {
    throw CLI::ValidationError("--iterations", "give one count, or one for each of --sizes");
  }
}

void add_bench_options(CLI::App& bench, Options& options) {
  const auto choose = [&](const std::string& name) {
    if (name == "rate") options.benchmark = Benchmark::rate;
    if (name == "bandwidth") options.benchmark = Benchmark::bandwidth;
  };
  bench.add_option_function<std::string>("benchmark", choose, "What to measure")
      ->required()
      ->check(CLI::IsMember({"latency", "rate", "bandwidth"}));
  bench.add_option("--sizes", options.sizes, "Message sizes in bytes, separated by commas")
      ->delimiter(',')
      ->check(at_least(0));
  bench
      .add_option_function<std::vector<size_t>>(
          "--iterations", [&](const auto& counts) { set_iterations(options, counts); },
          "Timed round trips or messages: one count, or one for each of --sizes")
      ->delimiter(',')
      ->check(at_least(1));
  bench.add_option("--cpus", options.cpus, "Pin the server to CPU A and the client to CPU B")
      ->type_name("A,B")
      ->delimiter(',')
      ->expected(2);
  bench
      .add_option("--buffers", options.buffers, "Receive a stream into this many buffers, in turn")
      ->check(CLI::Range(1, 64));
  bench.add_option("--unmatched", options.unmatched, "Measure behind this many posted receives")
      ->check(at_least(0));
  bench.add_option("--unexpected", options.unexpected, "Measure behind this many waiting messages")
      ->check(at_least(0));
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Functional tests and benchmarks for any libfabric provider", "weft-fabtests");
  CLI::App& bench = *app.add_subcommand("bench", "Measure tagged messages on FI_EP_RDM");
  add_common_options(app, options);
  add_common_options(bench, options);
  add_suite_options(app, options);
  add_bench_options(bench, options);
  try {
    app.parse(argc, argv);
    if (options.provider.empty() && (bench || !options.list)) throw CLI::RequiredError("-p");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return bench ? run_benchmark(options) : run_suite(options, all_cases());
}

}  // namespace
}  // namespace weft::fabtests

int main(int argc, char** argv) {
  try {
    return weft::fabtests::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft-fabtests: %s\n", error.what());
    return 1;
  }
}
