#include "tests/mpi/harness.hpp"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>

namespace weft::mpi_test {
namespace {

constexpr int kMarkerTag = 32767;  // the largest tag that every MPI allows; no case uses it
constexpr int kReportsPerCase = 5;

std::atomic<const char*> stage = "start-up";
std::atomic<int> world_rank = -1;
std::atomic<int> failures = 0;

void pass_marker(MPI_Comm comm, int to, int from) {
  MPI_Sendrecv(nullptr, 0, MPI_BYTE, to, kMarkerTag, nullptr, 0, MPI_BYTE, from, kMarkerTag, comm,
               MPI_STATUS_IGNORE);
}

}  // namespace

Group::Group(MPI_Comm communicator, size_t size_limit) : comm(communicator), max_size(size_limit) {
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
}

void Group::await_left() const { pass_marker(comm, right(), left()); }

void Group::await_right() const { pass_marker(comm, left(), right()); }

std::vector<MPI_Status> Requests::wait() {
  std::vector<MPI_Status> statuses(requests_.size());
  MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), statuses.data());
  requests_.clear();
  return statuses;
}

void set_reported_rank(int rank) { world_rank = rank; }

void enter_stage(const char* name) { stage = name; }

void report(const char* text) {
  const int rank = world_rank;
  if (rank < 0) {
    std::fprintf(stderr, "%s: %s\n", stage.load(), text);
  } else {
    std::fprintf(stderr, "rank %d: %s: %s\n", rank, stage.load(), text);
  }
}

void fail(const char* format, ...) {
  if (failures++ >= kReportsPerCase) return;
  std::array<char, 256> text;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  report(text.data());
}

void check(bool condition, const char* what) {
  if (!condition) fail("expected %s", what);
}

void check_equal(long actual, long expected, const char* what) {
  if (actual != expected) fail("%s is %ld, expected %ld", what, actual, expected);
}

int take_failures() { return failures.exchange(0); }

}  // namespace weft::mpi_test
