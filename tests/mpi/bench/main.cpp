// Times patterns of MPI calls, and prints for each the mean seconds of a message or collective.
// latency and stream follow the loops of `weft-fabtests bench --buffers 1`.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <map>
#include <string_view>
#include <vector>

namespace weft::mpi_bench {
namespace {

constexpr int window = 64;
constexpr int data_tag = 1;
constexpr int answer_tag = 2;

// What a rank sends. Never 0, which is what a receive buffer starts with.
unsigned char mark(int rank) { return static_cast<unsigned char>(1 + rank % 255); }

// Each pattern runs `count` times, and notes which bytes should have arrived.
class Patterns {
 public:
  Patterns(int rank, int ranks, int size)
      : rank_(rank),
        ranks_(ranks),
        size_(size),
        out_(static_cast<size_t>(size) * static_cast<size_t>(ranks), mark(rank)),
        in_(out_.size()) {}

  void latency(int count) {
    for (int i = 0; i < count; ++i) {
      if (rank_ == 0) MPI_Send(out_.data(), size_, MPI_BYTE, 1, data_tag, MPI_COMM_WORLD);
      MPI_Recv(in_.data(), size_, MPI_BYTE, 1 - rank_, data_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (rank_ == 1) MPI_Send(out_.data(), size_, MPI_BYTE, 0, data_tag, MPI_COMM_WORLD);
    }
    expected_ = {mark(1 - rank_)};
  }

  // Rank 1 answers each window, once it has posted the receives of the next.
  void stream(int count) {
    if (rank_ == 1) post_window(count);
    for (int left = count; left > 0; left -= window) {
      if (rank_ == 0) post_window(left);
      MPI_Waitall(std::min(window, left), requests_.data(), MPI_STATUSES_IGNORE);
      if (rank_ == 0) {
        MPI_Recv(nullptr, 0, MPI_BYTE, 1, answer_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      } else {
        post_window(left - window);
        MPI_Send(nullptr, 0, MPI_BYTE, 0, answer_tag, MPI_COMM_WORLD);
      }
    }
    if (rank_ == 1) expected_ = {mark(0)};
  }

  void barrier(int count) {
    for (int i = 0; i < count; ++i) MPI_Barrier(MPI_COMM_WORLD);
  }

  void allreduce(int count) {
    for (int i = 0; i < count; ++i) {
      MPI_Allreduce(out_.data(), in_.data(), size_, MPI_UNSIGNED_CHAR, MPI_MIN, MPI_COMM_WORLD);
    }
    expected_ = {mark(0)};
  }

  void bcast(int count) {
    for (int i = 0; i < count; ++i) {
      MPI_Bcast((rank_ == 0 ? out_ : in_).data(), size_, MPI_BYTE, 0, MPI_COMM_WORLD);
    }
    if (rank_ != 0) expected_ = {mark(0)};
  }

  void alltoall(int count) {
    for (int i = 0; i < count; ++i) {
      MPI_Alltoall(out_.data(), size_, MPI_BYTE, in_.data(), size_, MPI_BYTE, MPI_COMM_WORLD);
    }
    expected_.clear();
    for (int rank = 0; rank < ranks_; ++rank) expected_.push_back(mark(rank));
  }

  // Whether the last pattern delivered the right bytes. Empties the receive buffer.
  bool verify() {
    auto block = in_.begin();
    for (unsigned char byte : expected_) {
      if (std::count(block, block + size_, byte) != size_) return false;
      block = std::fill_n(block, size_, 0);
    }
    return true;
  }

 private:
  void post_window(int left) {
    for (int slot = 0; slot < std::min(window, left); ++slot) {
      MPI_Request* request = &requests_[static_cast<size_t>(slot)];
      if (rank_ == 0) {
        MPI_Isend(out_.data(), size_, MPI_BYTE, 1, data_tag, MPI_COMM_WORLD, request);
      } else {
        MPI_Irecv(in_.data(), size_, MPI_BYTE, 0, data_tag, MPI_COMM_WORLD, request);
      }
    }
  }

  const int rank_;
  const int ranks_;
  const int size_;
  std::vector<unsigned char> out_;
  std::vector<unsigned char> in_;
  std::vector<unsigned char> expected_;  // for each block of `size_` bytes
  std::array<MPI_Request, window> requests_{};
};

// -1 for anything but a number.
int number(std::string_view text) {
  int value = -1;
  return std::from_chars(text.begin(), text.end(), value).ptr == text.end() ? value : -1;
}

struct Job {
  std::string_view name;
  void (Patterns::*pattern)(int);
  int size;
  int iterations;
};

// Empty if any argument is wrong.
std::vector<Job> parse(const std::vector<std::string_view>& arguments, int ranks) {
  const std::map<std::string_view, void (Patterns::*)(int)> known = {
      {"latency", &Patterns::latency}, {"stream", &Patterns::stream},
      {"barrier", &Patterns::barrier}, {"allreduce", &Patterns::allreduce},
      {"bcast", &Patterns::bcast},     {"alltoall", &Patterns::alltoall}};
  if (arguments.size() % 3 != 0) return {};
  std::vector<Job> jobs;
  for (size_t i = 0; i < arguments.size(); i += 3) {
    const std::string_view name = arguments[i];
    if (!known.contains(name) || ((name == "latency" || name == "stream") && ranks != 2)) return {};
    jobs.push_back({name, known.at(name), number(arguments[i + 1]), number(arguments[i + 2])});
    if (jobs.back().size < 0 || jobs.back().iterations < 1) return {};
  }
  return jobs;
}

double seconds_each(const Job& job, int rank, int ranks) {
  Patterns patterns(rank, ranks, job.size);
  // Among many ranks, each connection carries few messages, and takes longer to touch its pages.
  const int warm_up =
      ranks > 2 ? job.iterations : std::max(job.iterations / 10, job.name == "stream" ? window : 1);
  double elapsed = 0;
  for (int count : {warm_up, job.iterations}) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    (patterns.*job.pattern)(count);
    MPI_Barrier(MPI_COMM_WORLD);  // a root may finish long before the others
    elapsed = MPI_Wtime() - start;
    if (!patterns.verify()) {
      std::fprintf(stderr, "weft-mpi-bench: rank %d received the wrong bytes\n", rank);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  return elapsed / job.iterations / (job.name == "latency" ? 2 : 1);
}

int run(const std::vector<std::string_view>& arguments) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const std::vector<Job> jobs = parse(arguments, ranks);
  if (jobs.empty() && rank == 0) {
    std::fputs(
        "Usage: weft-mpi-bench PATTERN BYTES ITERATIONS [PATTERN BYTES ITERATIONS...]\n"
        "Patterns: barrier, allreduce, bcast, alltoall, and with 2 ranks latency and stream\n",
        stderr);
  }
  for (const Job& job : jobs) {
    const double seconds = seconds_each(job, rank, ranks);
    if (rank == 0) std::printf("seconds %.6e\n", seconds);
  }
  return jobs.empty() ? 2 : 0;
}

}  // namespace
}  // namespace weft::mpi_bench

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int status = weft::mpi_bench::run({argv + 1, argv + argc});
  MPI_Finalize();
  return status;
}
