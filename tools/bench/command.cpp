// The command line of `weft bench`, and where its results go.
#include <sched.h>

#include <iostream>

#include "../commands.hpp"
#include "../output.hpp"
#include "../terminal.hpp"
#include "results.hpp"

namespace weft::tools {
namespace bench {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 30;

constexpr Format<Results> kFormats[] = {
    {"table", ".txt", write_table},
    {"csv", ".csv", write_csv},
    {"json", ".json", write_json},
    {"svg", ".svg", write_plot},
};

struct Options {
  fabtests::Options run{
      .sizes = {8, 32, 128, 512, 2 << 10, 8 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20}};
  std::string format;
  std::string output;
  bool all_ports = false;
  bool progress = false;
};

int measure_and_write(Options options) {
  const Format<Results>& format = choose_format(kFormats, options.format, options.output);
  if (!options.output.empty()) check_writable(options.output);
  std::vector<size_t>& sizes = options.run.sizes;
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  const Results results = measure(options.run, options.all_ports, options.progress);
  if (options.output.empty()) {
    format.write(std::cout, results);
  } else {
    write_table(std::cout, results);
    write_file(options.output, format, results);
  }
  return kAllWell;
}

// Ranges are checked as signed, because a negative number would wrap round.
void add_work_options(CLI::App& command, fabtests::Options& run) {
  command.add_option("--sizes", run.sizes, "Message sizes, such as 8,4K,1M (default: 8 to 2M)")
      ->delimiter(',')
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(int64_t{0}, kLargestSize).description(""))
      ->type_name("LIST");
  command.add_option("--iterations", run.iterations, "Timed messages (default: by the size)")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
  command
      .add_option_function<std::vector<std::string>>(
          "--memory", [&run](const auto& kinds) { run.place_buffers(kinds); },
          "host or cuda, or the server's and the client's (default: host)")
      ->delimiter(',')
      ->expected(1, 2)
      ->check(CLI::IsMember({"host", "cuda"}).description(""))
      ->type_name("KIND");
  command.add_option("--cpus", run.cpus, "Pin the server to CPU A and the client to CPU B")
      ->delimiter(',')
      ->expected(2)
      ->check(CLI::Range(0, CPU_SETSIZE - 1).description(""))
      ->type_name("A,B");
}

void add_place_options(CLI::App& command, fabtests::Options& run) {
  add_name(command, "-d,--device", run.domain, "NAME",
           "The only device to use (default: the first)");
  add_name(command, "-s,--source", run.source, "ADDR", "Its IP address (default: the first)");
  CLI::Option* listen = add_name(command, "--listen", run.listen, "ADDR:PORT",
                                 "Wait at this TCP address for a second host");
  add_name(command, "--connect", run.connect, "ADDR:PORT", "Be that second host")->excludes(listen);
  command.add_option("--timeout", run.timeout, "Seconds to wait for the other side (default: 60)")
      ->check(CLI::Range(0.001, 1e6).description(""))
      ->type_name("S");
}

}  // namespace
}  // namespace bench

void add_bench_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<bench::Options>();
  CLI::App& command = *app.add_subcommand("bench", "Measure latency, message rate and bandwidth");
  bench::add_work_options(command, options->run);
  bench::add_place_options(command, options->run);
  command
      .add_flag("--all-ports", options->all_ports, "Use the host's other ports too, as a job does")
      ->excludes("--device");
  command.add_option("-f,--format", options->format, "Default: by the output's name, or table")
      ->check(CLI::IsMember(names_of(bench::kFormats)))
      ->type_name("NAME");
  add_name(command, "--output", options->output, "FILE",
           "Write to a file (.txt, .csv, .json, .svg), and print the table");
  command.add_flag("--progress", options->progress, "Show progress even if stderr is no terminal");
  command.footer(
      "Examples:\n"
      "  weft bench --sizes 8,4K,1M\n"
      "  weft bench --all-ports --sizes 16M\n"
      "  weft bench --memory cuda\n"
      "  weft bench --listen node01:7471                       on node01\n"
      "  weft bench --connect node01:7471 --output plot.svg    on node02\n"
      "\nExit status: 0 if all was measured, 2 for a failure.\n");
  command.callback(
      [&action, options] { action = [options] { return bench::measure_and_write(*options); }; });
}

}  // namespace weft::tools
