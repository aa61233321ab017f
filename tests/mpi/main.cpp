// Checks an MPI library, and so the transport under it. Run it under mpirun with two ranks or more.

#include <getopt.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <optional>
#include <string_view>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/watchdog.hpp"

namespace weft::mpi_test {
namespace {

constexpr int kCannotRun = 2;
constexpr size_t kSmallestMaxSize = 64;
constexpr size_t kLargestMaxSize = size_t{1} << 30;  // MPI counts are ints

constexpr const char* kUsage = R"(usage: mpirun -np N weft-mpi-test [OPTION...]    (N >= 2)
  --threads          ask for MPI_THREAD_MULTIPLE and add the multi-threaded cases
  --components       add the cases that only a good choice of the MPI's components passes
  --max-size BYTES   the largest payload, from 64 to 2^30 (default 32 MiB)
  --timeout SECONDS  the time allowed to each case (default 120)
  --for SECONDS      repeat the cases until this time has passed
  --only TEXT        run the cases whose names contain TEXT; may be repeated
  --skip TEXT        leave out the cases whose names contain TEXT; may be repeated
)";

struct Options {
  bool help = false;
  bool threads = false;
  bool components = false;
  size_t max_size = size_t{32} << 20;
  size_t timeout = 120;
  size_t duration = 0;
  std::vector<std::string_view> only;
  std::vector<std::string_view> skip;

  bool selects(std::string_view name) const {
    const auto in_name = [&](std::string_view text) { return name.find(text) != name.npos; };
    return (only.empty() || std::ranges::any_of(only, in_name)) &&
           std::ranges::none_of(skip, in_name);
  }
};

bool parse_number(std::string_view text, size_t least, size_t most, size_t& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= least && value <= most) return true;
  std::fprintf(stderr, "'%s' is not a number from %zu to %zu\n", text.data(), least, most);
  return false;
}

bool apply_option(int code, Options& options) {
  switch (code) {
    case 'h': options.help = true; return true;
    case 'm': options.threads = true; return true;
    case 'c': options.components = true; return true;
    case 'o': options.only.emplace_back(optarg); return true;
    case 'x': options.skip.emplace_back(optarg); return true;
    case 's': return parse_number(optarg, kSmallestMaxSize, kLargestMaxSize, options.max_size);
    case 't': return parse_number(optarg, 1, 1'000'000, options.timeout);
    case 'f': return parse_number(optarg, 1, 1'000'000, options.duration);
    default: return false;
  }
}

std::optional<Options> parse_options(int argc, char** argv) {
  constexpr option kOptions[] = {
      {"help", no_argument, nullptr, 'h'},
      {"threads", no_argument, nullptr, 'm'},
      {"components", no_argument, nullptr, 'c'},
      {"only", required_argument, nullptr, 'o'},
      {"skip", required_argument, nullptr, 'x'},
      {"max-size", required_argument, nullptr, 's'},
      {"timeout", required_argument, nullptr, 't'},
      {"for", required_argument, nullptr, 'f'},
      {},
  };
  Options options;
  for (int code; (code = getopt_long(argc, argv, "h", kOptions, nullptr)) != -1;) {
    if (!apply_option(code, options)) return std::nullopt;
  }
  if (optind != argc) return std::nullopt;
  return options;
}

std::vector<Case> select_cases(const Options& options) {
  std::vector<Case> selected;
  for (const Cases cases :
       {point_to_point_cases(), datatype_cases(), matching_cases(), probe_cancel_cases(),
        collective_cases(), put_get_cases(), passive_target_cases(), accumulate_cases(),
        contention_cases(), options.threads ? threaded_cases() : Cases(),
        options.components ? component_cases() : Cases()}) {
    for (const Case& test : cases) {
      if (options.selects(test.name)) selected.push_back(test);
    }
  }
  return selected;
}

// Fatal like the default handler, so that cases need not check every call, but names the case.
void on_mpi_error(MPI_Comm*, int* code, ...) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(*code, text.data(), &length);
  report(text.data());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void install_error_handler() {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(on_mpi_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Errhandler_free(&handler);
}

// Whether the case passed on every rank.
bool run_case(const Case& test, const Group& world) {
  MPI_Comm comm;
  MPI_Comm_dup(world.comm, &comm);
  test.run(Group(comm, world.max_size));
  MPI_Comm_free(&comm);

  const int here = take_failures();
  int anywhere = 0;
  MPI_Allreduce(&here, &anywhere, 1, MPI_INT, MPI_MAX, world.comm);
  return here == 0 && anywhere == 0;  // the reduction is itself under test
}

int run_cases(Cases cases, const Group& world, Watchdog& watchdog) {
  size_t failed = 0;
  for (const Case& test : cases) {
    watchdog.begin(test.name);
    const double start = MPI_Wtime();
    const bool passed = run_case(test, world);
    if (!passed) ++failed;
    if (world.rank != 0) continue;
    std::printf("%-4s  %-34s %6.2f s\n", passed ? "ok" : "FAIL", test.name, MPI_Wtime() - start);
    std::fflush(stdout);
  }
  if (world.rank == 0) std::printf("%zu passed, %zu failed\n", cases.size() - failed, failed);
  std::fflush(stdout);
  return failed == 0 ? 0 : 1;
}

int refuse(const Group& world, const char* why) {
  if (world.rank == 0) std::fprintf(stderr, "weft-mpi-test: %s\n", why);
  return kCannotRun;
}

int run_world(const Options& options, int thread_level, Watchdog& watchdog) {
  const Group world(MPI_COMM_WORLD, options.max_size);
  set_reported_rank(world.rank);
  install_error_handler();

  const std::vector<Case> cases = select_cases(options);
  if (world.size < 2) return refuse(world, "two ranks or more are needed");
  if (cases.empty()) return refuse(world, "--only and --skip leave no case");
  if (options.threads && thread_level < MPI_THREAD_MULTIPLE) {
    return refuse(world, "this MPI does not provide MPI_THREAD_MULTIPLE");
  }
  const double end = MPI_Wtime() + static_cast<double>(options.duration);
  for (int again = 1; again != 0; MPI_Bcast(&again, 1, MPI_INT, 0, world.comm)) {
    if (run_cases(cases, world, watchdog) != 0) return 1;
    again = MPI_Wtime() < end ? 1 : 0;
  }
  return 0;
}

int run(const Options& options) {
  Watchdog watchdog{std::chrono::seconds(options.timeout)};
  watchdog.begin("MPI_Init");
  int thread_level = 0;
  MPI_Init_thread(nullptr, nullptr, options.threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
                  &thread_level);
  const int status = run_world(options, thread_level, watchdog);
  watchdog.begin("MPI_Finalize");
  MPI_Finalize();
  return status;
}

}  // namespace
}  // namespace weft::mpi_test

int main(int argc, char** argv) {
  using namespace weft::mpi_test;
  const auto options = parse_options(argc, argv);
  if (options && !options->help) return run(*options);
  std::fputs(kUsage, options ? stdout : stderr);
  return options ? 0 : kCannotRun;
}
