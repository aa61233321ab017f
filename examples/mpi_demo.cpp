// An ordinary MPI program: it knows nothing of weft or libfabric. It verifies a ring exchange and
// an allreduce over all ranks, then measures latency and bandwidth between ranks 0 and 1.
//
//   mpirun -np 2 weft-mpi-demo

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

using Numbers = std::vector<int64_t>;

constexpr int kMiB = 1 << 20;
constexpr int kCount = kMiB / sizeof(int64_t);
constexpr double kSecondsPerMeasurement = 1.0;

// 1 MiB of numbers that no other rank has.
Numbers numbers_of(int rank) {
  Numbers numbers(kCount);
  std::iota(numbers.begin(), numbers.end(), int64_t{rank} * kCount);
  return numbers;
}

// Passes every rank's numbers all the way round the ring, checking them at each stop.
bool ring_exchange(int rank, int ranks) {
  const int right = (rank + 1) % ranks;
  const int left = (rank + ranks - 1) % ranks;
  Numbers held = numbers_of(rank);
  bool correct = true;
  for (int step = 1; step <= ranks; ++step) {
    Numbers received(kCount);
    MPI_Sendrecv(held.data(), kCount, MPI_INT64_T, right, 0, received.data(), kCount, MPI_INT64_T,
                 left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (received != numbers_of((rank + ranks - step) % ranks)) correct = false;
    held.swap(received);
  }
  return correct;
}

bool allreduce(int rank, int ranks) {
  Numbers sums = numbers_of(rank);
  MPI_Allreduce(MPI_IN_PLACE, sums.data(), kCount, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  const int64_t first = int64_t{kCount} * ranks * (ranks - 1) / 2;
  for (int64_t i = 0; i < kCount; ++i) {
    if (sums[i] != first + i * ranks) return false;
  }
  return true;
}

// Prints, and returns, whether the result was correct on every rank.
bool report(int rank, const char* name, bool correct_here) {
  bool correct = false;
  MPI_Allreduce(&correct_here, &correct, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%-14s %s\n", name, correct ? "verified" : "WRONG");
  return correct && correct_here;
}

// Ranks 0 and 1 repeat a trial for a fixed time, so a slow machine takes no longer than a fast
// one. Returns the median duration in seconds, which ignores the odd preempted trial.
double median_seconds(int rank, auto trial) {
  trial();  // warms up connections and buffers
  std::vector<double> durations;
  const double end = MPI_Wtime() + kSecondsPerMeasurement;
  for (int again = 1; again != 0;) {
    const double start = MPI_Wtime();
    trial();
    durations.push_back(MPI_Wtime() - start);
    if (rank == 0) {
      again = MPI_Wtime() < end ? 1 : 0;
      MPI_Send(&again, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(&again, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  std::sort(durations.begin(), durations.end());
  return durations[durations.size() / 2];
}

void measure_latency(int rank) {
  constexpr int kRoundTrips = 100;
  const int peer = 1 - rank;
  int64_t ball = 0;
  const double seconds = median_seconds(rank, [&] {
    for (int i = 0; i < kRoundTrips; ++i) {
      if (rank == 0) MPI_Send(&ball, 1, MPI_INT64_T, peer, 0, MPI_COMM_WORLD);
      MPI_Recv(&ball, 1, MPI_INT64_T, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (rank == 1) MPI_Send(&ball, 1, MPI_INT64_T, peer, 0, MPI_COMM_WORLD);
    }
  });
  if (rank != 0) return;
  std::printf("%-14s %.2f us (8 bytes, half a round trip)\n", "latency",
              seconds / (2 * kRoundTrips) * 1e6);
}

void measure_bandwidth(int rank) {
  constexpr int kWindow = 8;
  std::vector<Numbers> buffers(kWindow, numbers_of(rank));
  std::vector<MPI_Request> requests(kWindow);
  const double seconds = median_seconds(rank, [&] {
    for (int i = 0; i < kWindow; ++i) {
      int64_t* data = buffers[i].data();
      if (rank == 0) MPI_Isend(data, kCount, MPI_INT64_T, 1, 0, MPI_COMM_WORLD, &requests[i]);
      if (rank == 1) MPI_Irecv(data, kCount, MPI_INT64_T, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(kWindow, requests.data(), MPI_STATUSES_IGNORE);
    // The clock stops when the data has arrived, not when it has left.
    if (rank == 0) MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  });
  if (rank != 0) return;
  std::printf("%-14s %.0f MB/s (1 MiB messages, %d in flight)\n", "bandwidth",
              kWindow * kMiB / seconds / 1e6, kWindow);
}

// A barrier that sleeps: ranks spinning in MPI_Barrier would take cores from the two being timed.
void wait_for_everyone() {
  MPI_Request request;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; done == 0; usleep(10'000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

bool run(int rank, int ranks) {
  if (ranks < 2) {
    std::fputs("weft-mpi-demo needs two ranks or more: start it with mpirun -np 2\n", stderr);
    return false;
  }
  if (rank == 0) std::printf("%-14s %d\n", "ranks", ranks);
  const bool ring_correct = report(rank, "ring exchange", ring_exchange(rank, ranks));
  const bool sum_correct = report(rank, "allreduce", allreduce(rank, ranks));
  if (rank < 2) {
    measure_latency(rank);
    measure_bandwidth(rank);
  }
  wait_for_everyone();
  return ring_correct && sum_correct;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bool correct = run(rank, ranks);
  MPI_Finalize();
  return correct ? 0 : 1;
}
