#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace weft::mpi_test {

// For the cases that do not care which.
inline constexpr int kTag = 3;

// The ranks that run a case, on a communicator of its own. Most cases treat them as a ring,
// sending to the right and receiving from the left, which suits any number of ranks.
struct Group {
  Group(MPI_Comm communicator, size_t size_limit);

  int left() const { return (rank + size - 1) % size; }
  int right() const { return (rank + 1) % size; }
  size_t clamp(size_t bytes) const { return std::min(bytes, max_size); }

  // Orders the two halves of a ring exchange so that blocking calls need no buffering.
  void take_turns(auto send, auto receive) const {
    if (rank % 2 == 0) send();
    receive();
    if (rank % 2 != 0) send();
  }

  // Returns once the left neighbour has called this too. A transport that keeps order has by
  // then seen whatever that neighbour sent earlier, so those messages are unexpected ones.
  void await_left() const;
  // Returns once the right neighbour has called this too, and so has posted its receives.
  void await_right() const;

  MPI_Comm comm;
  size_t max_size;
  int rank = 0;
  int size = 0;
};

struct Case {
  const char* name;
  void (*run)(const Group&);
};

using Cases = std::span<const Case>;
Cases point_to_point_cases();
Cases datatype_cases();
Cases matching_cases();
Cases probe_cancel_cases();
Cases collective_cases();
Cases put_get_cases();
Cases passive_target_cases();
Cases accumulate_cases();
Cases contention_cases();
Cases threaded_cases();
Cases component_cases();

// Operations in flight.
class Requests {
 public:
  MPI_Request* add() { return &requests_.emplace_back(MPI_REQUEST_NULL); }
  // The statuses are in the order of add().
  std::vector<MPI_Status> wait();

 private:
  std::vector<MPI_Request> requests_;
};

// Names what this process is doing, for reports. The name must be a literal.
void enter_stage(const char* name);
void set_reported_rank(int rank);
// Prints a line on stderr with the rank and the stage.
void report(const char* text);

// Records a failure, from any thread, and returns: a rank that left its case early would leave
// the others waiting for it.
[[gnu::format(printf, 1, 2)]] void fail(const char* format, ...);
void check(bool condition, const char* what);
void check_equal(long actual, long expected, const char* what);
// The number of failures since the last call.
int take_failures();

}  // namespace weft::mpi_test
