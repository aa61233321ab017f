// Every rank, the owner too, works on the same words of rank 0 at once.

#include <algorithm>
#include <numeric>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/window.hpp"

namespace weft::mpi_test {
namespace {

constexpr int kTurns = 100;

// Calls take(window, turn) kTurns times on each rank. The word starts as `first`, and the values
// taken must be, with the one left in it, each number from `first` on exactly once.
template <Flavor kFlavor = Flavor::kCreate, class Integer>
void take_each_number_once(const Group& group, Integer first, auto take) {
  Window window(group, 2 * sizeof(Integer), kFlavor);
  window.store<Integer>(0, first);
  const auto neighbour = window.load<Integer>(sizeof(Integer));
  std::vector<Integer> mine(kTurns);
  window.epoch(Sync::kLockAll, [&] {
    for (int turn = 0; turn < kTurns; ++turn) mine[turn] = take(window, turn);
  });
  std::vector<Integer> all(mine.size() * group.size);
  MPI_Gather(mine.data(), kTurns, signed_type<Integer>(), all.data(), kTurns,
             signed_type<Integer>(), 0, group.comm);
  if (group.rank != 0) return;
  all.push_back(window.load<Integer>(0));
  std::ranges::sort(all);
  std::vector<Integer> expected(all.size());
  std::iota(expected.begin(), expected.end(), first);
  check(all == expected, "each number to be taken once");
  check_equal(window.load<Integer>(sizeof(Integer)), neighbour, "the next word");
}

// Counting from here carries out of the word's lower half.
template <class Integer>
constexpr Integer kNearCarry = (Integer{1} << (4 * sizeof(Integer))) - kTurns;

template <class Integer>
void contended_add(const Group& group) {
  take_each_number_once(group, kNearCarry<Integer>, [](Window& window, int) {
    return window.fetch_and_op<Integer>(1, MPI_SUM, 0, 0);
  });
}

template <class Integer>
void contended_swap(const Group& group) {
  take_each_number_once(group, kNearCarry<Integer>, [&](Window& window, int turn) {
    const Integer token = kNearCarry<Integer> + 1 + group.rank * kTurns + turn;
    return window.fetch_and_op(token, MPI_REPLACE, 0, 0);
  });
}

// The first guess is often stale. Each miss means that another rank has taken a number.
template <class Integer, Flavor kFlavor = Flavor::kCreate>
void contended_compare(const Group& group) {
  Integer guess = 0;
  take_each_number_once<kFlavor>(group, kNearCarry<Integer>, [&](Window& window, int) {
    for (int miss = 0; miss <= kTurns * group.size; ++miss) {
      const auto seen = window.compare_and_swap<Integer>(guess, guess + 1, 0, 0);
      if (seen == guess) break;
      guess = seen;
    }
    return guess;
  });
}

// Short and long accumulates overlap, and no term may be lost.
void contended_sums(const Group& group) {
  const int longest = static_cast<int>(group.clamp(16'000) / sizeof(int64_t));
  const auto count_in = [&](int turn) { return turn % 10 == 0 ? longest : 1 + turn % 3; };
  const std::vector<int64_t> terms(longest, group.rank + 1);
  Window window(group, longest * sizeof(int64_t));
  std::fill_n(window.data(), longest * sizeof(int64_t), 0);
  window.epoch(Sync::kFence, [&] {
    for (int turn = 0; turn < kTurns; ++turn) {
      MPI_Accumulate(terms.data(), count_in(turn), MPI_INT64_T, 0, 0, count_in(turn), MPI_INT64_T,
                     MPI_SUM, window.handle());
    }
  });
  if (group.rank != 0) return;
  std::vector<long> sums(longest);
  for (int turn = 0; turn < kTurns; ++turn) {
    for (int i = 0; i < count_in(turn); ++i) sums[i] += group.size * (group.size + 1) / 2;
  }
  for (int i = 0; i < longest; ++i) {
    check_equal(window.load<int64_t>(i * sizeof(int64_t)), sums[i], "a contended sum");
  }
}

constexpr Case kContentionCases[] = {
    {"window/contended/add-32", contended_add<int32_t>},
    {"window/contended/add-64", contended_add<int64_t>},
    {"window/contended/swap-32", contended_swap<int32_t>},
    {"window/contended/swap-64", contended_swap<int64_t>},
    {"window/contended/compare-32", contended_compare<int32_t>},
    {"window/contended/compare-64", contended_compare<int64_t>},
    {"window/contended/compare-dynamic", contended_compare<int64_t, Flavor::kDynamic>},
    {"window/contended/sums", contended_sums},
};

}  // namespace

Cases contention_cases() { return kContentionCases; }

}  // namespace weft::mpi_test
