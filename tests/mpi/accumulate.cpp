// What the accumulating calls compute, when each target has one origin.

#include <complex>
#include <numeric>
#include <type_traits>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/window.hpp"

namespace weft::mpi_test {
namespace {

enum class Form { kAccumulate, kGetAccumulate, kFetchAndOp, kRaccumulate, kRgetAccumulate };

constexpr bool fetches(Form form) {
  return form != Form::kAccumulate && form != Form::kRaccumulate;
}

template <class T>
struct Operation {
  const char* name;
  MPI_Op op;
  T (*apply)(T target, T operand);
};

// The operations that MPI defines on the type.
template <class T>
std::vector<Operation<T>> operations(Form form) {
  std::vector<Operation<T>> all = {
      {"sum", MPI_SUM, [](T a, T b) { return static_cast<T>(a + b); }},
      {"prod", MPI_PROD, [](T a, T b) { return static_cast<T>(a * b); }},
      {"replace", MPI_REPLACE, [](T, T b) { return b; }},
  };
  if (fetches(form)) all.push_back({"no-op", MPI_NO_OP, [](T a, T) { return a; }});
  if constexpr (std::is_arithmetic_v<T>) {
    all.push_back({"min", MPI_MIN, [](T a, T b) { return std::min(a, b); }});
    all.push_back({"max", MPI_MAX, [](T a, T b) { return std::max(a, b); }});
  }
  if constexpr (std::is_integral_v<T>) {
    all.push_back({"band", MPI_BAND, [](T a, T b) { return static_cast<T>(a & b); }});
    all.push_back({"bor", MPI_BOR, [](T a, T b) { return static_cast<T>(a | b); }});
    all.push_back({"bxor", MPI_BXOR, [](T a, T b) { return static_cast<T>(a ^ b); }});
    all.push_back({"land", MPI_LAND, [](T a, T b) { return static_cast<T>(a && b); }});
    all.push_back({"lor", MPI_LOR, [](T a, T b) { return static_cast<T>(a || b); }});
    all.push_back({"lxor", MPI_LXOR, [](T a, T b) { return static_cast<T>(!a != !b); }});
  }
  return all;
}

// From -11 to 11, so that every result is exact and no signed one overflows. An unsigned type
// wraps these, which tells it from a signed one.
template <class T>
std::vector<T> numbers(size_t count, int seed, int step) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) {
    const int value = static_cast<int>((seed + i * step) % 23) - 11;
    if constexpr (std::is_arithmetic_v<T>) {
      values[i] = static_cast<T>(value);
    } else {
      values[i] = T(value, value % 3);
    }
  }
  return values;
}

// One access to consecutive elements at the right neighbour.
struct Access {
  const void* operands;
  void* results;
  int count;
  MPI_Datatype type;
  MPI_Aint offset;
  MPI_Op op;
};

void start(Form form, const Access& access, int rank, MPI_Win window, Requests& requests) {
  const auto [operands, results, count, type, offset, op] = access;
  switch (form) {
    case Form::kAccumulate:
      MPI_Accumulate(operands, count, type, rank, offset, count, type, op, window);
      break;
    case Form::kGetAccumulate:
      MPI_Get_accumulate(operands, count, type, results, count, type, rank, offset, count, type, op,
                         window);
      break;
    case Form::kFetchAndOp:
      MPI_Fetch_and_op(operands, results, type, rank, offset, op, window);
      break;
    case Form::kRaccumulate:
      MPI_Raccumulate(operands, count, type, rank, offset, count, type, op, window, requests.add());
      break;
    case Form::kRgetAccumulate:
      MPI_Rget_accumulate(operands, count, type, results, count, type, rank, offset, count, type,
                          op, window, requests.add());
      break;
  }
}

// Each operation has `count` elements of the window, and then one that must not change.
template <class T>
class Trial {
 public:
  Trial(const Group& group, Form form, MPI_Datatype type, size_t count)
      : group_(group), form_(form), type_(type), count_(count) {}

  void run(Window& window) {
    const std::vector<T> operands = operands_of(group_.rank);
    std::vector<T> results(length(), T(99));
    std::memcpy(window.data(), targets_of(group_.rank).data(), length() * sizeof(T));
    window.epoch(Sync::kLockAll, [&] {
      Requests requests;
      for (size_t i = 0; i < operations_.size(); ++i) {
        const size_t first = i * (count_ + 1);
        start(form_,
              {&operands[first], &results[first], static_cast<int>(count_), type_,
               window.at(group_.right(), first * sizeof(T)), operations_[i].op},
              group_.right(), window.handle(), requests);
      }
      requests.wait();
      if (form_ == Form::kRgetAccumulate) verify_fetched(results);
    });
    if (fetches(form_)) verify_fetched(results);
    verify_computed(window);
  }

 private:
  size_t length() const { return operations_.size() * (count_ + 1); }
  bool is_gap(size_t i) const { return i % (count_ + 1) == count_; }
  const Operation<T>& operation_at(size_t i) const { return operations_[i / (count_ + 1)]; }
  std::vector<T> targets_of(int rank) const { return numbers<T>(length(), rank + 2, 3); }
  std::vector<T> operands_of(int rank) const { return numbers<T>(length(), 5 * rank + 17, 7); }

  void verify_fetched(const std::vector<T>& results) const {
    const std::vector<T> old = targets_of(group_.right());
    for (size_t i = 0; i < length(); ++i) {
      if (results[i] != (is_gap(i) ? T(99) : old[i])) return wrong("fetched", i);
    }
  }

  void verify_computed(const Window& window) const {
    const std::vector<T> old = targets_of(group_.rank);
    const std::vector<T> operands = operands_of(group_.left());
    for (size_t i = 0; i < length(); ++i) {
      const T expected = is_gap(i) ? old[i] : operation_at(i).apply(old[i], operands[i]);
      if (window.load<T>(i * sizeof(T)) != expected) return wrong("left", i);
    }
  }

  void wrong(const char* verb, size_t i) const {
    char name[MPI_MAX_OBJECT_NAME];
    int name_length = 0;
    MPI_Type_get_name(type_, name, &name_length);
    fail("%s of %zu %s %s a wrong element %zu", operation_at(i).name, count_, name, verb,
         i % (count_ + 1));
  }

  const Group& group_;
  Form form_;
  MPI_Datatype type_;
  size_t count_;
  std::vector<Operation<T>> operations_ = operations<T>(form_);
};

template <Form kForm>
void every_operation(const Group& group) {
  constexpr size_t kMostOperations = 12;
  const size_t longest = group.clamp(12'000);
  Window window(group, kMostOperations * (longest + 8 * sizeof(long double)));
  const auto try_type = [&]<class T>(T, MPI_Datatype type) {
    for (const size_t count : {size_t{1}, size_t{5}, longest / sizeof(T)}) {
      if (count == 1 || kForm != Form::kFetchAndOp) Trial<T>(group, kForm, type, count).run(window);
    }
  };
  try_type(int8_t{}, MPI_INT8_T);
  try_type(int16_t{}, MPI_INT16_T);
  try_type(int32_t{}, MPI_INT32_T);
  try_type(uint32_t{}, MPI_UINT32_T);
  try_type(int64_t{}, MPI_INT64_T);
  try_type(uint64_t{}, MPI_UINT64_T);
  try_type(0.0F, MPI_FLOAT);
  try_type(0.0, MPI_DOUBLE);
  try_type(0.0L, MPI_LONG_DOUBLE);
  try_type(std::complex<double>(), MPI_C_DOUBLE_COMPLEX);
}

// Adds to the first two of every three elements, and fetches them into a dense buffer.
void accumulate_strided(const Group& group) {
  for (const size_t size : {size_t{64}, group.clamp(8000)}) {
    const int pairs = static_cast<int>(size / (2 * sizeof(int)));
    const int count = 2 * pairs;
    MPI_Datatype type;
    MPI_Type_vector(pairs, 2, 3, MPI_INT, &type);
    MPI_Type_commit(&type);
    std::vector<int> terms(count);
    std::vector<int> old(count);
    std::iota(terms.begin(), terms.end(), 1);
    Window window(group, sizeof(int) * 3 * pairs);
    for (int i = 0; i < 3 * pairs; ++i) window.store(i * sizeof(int), 1000 * i);
    window.epoch(Sync::kPscw, [&] {
      MPI_Accumulate(terms.data(), count, MPI_INT, group.right(), 0, 1, type, MPI_SUM,
                     window.handle());
      MPI_Get_accumulate(terms.data(), count, MPI_INT, old.data(), count, MPI_INT, group.right(), 0,
                         1, type, MPI_SUM, window.handle());
    });
    MPI_Type_free(&type);
    for (int i = 0; i < 3 * pairs; ++i) {
      const int dense = i / 3 * 2 + i % 3;
      const int term = i % 3 == 2 ? 0 : terms[dense];
      check_equal(window.load<int>(i * sizeof(int)), 1000 * i + 2 * term, "a sum");
      if (term != 0) check_equal(old[dense], 1000 * i + term, "a fetched sum");
    }
  }
}

// Accesses from one origin apply in order, with no flush between them, whatever their lengths.
void accumulate_in_order(const Group& group) {
  constexpr int kRounds = 60;
  constexpr int64_t kCleared = 1000;
  const int longest = static_cast<int>(group.clamp(40'000) / sizeof(int64_t));
  Window window(group, longest * sizeof(int64_t));
  std::vector<std::vector<int64_t>> written(kRounds);
  std::vector<int64_t> read(kRounds, -1);
  window.epoch(Sync::kShared, [&] {
    for (int round = 0; round < kRounds; ++round) {
      const int count = round % 4 == 0 ? longest : round % 4;
      written[round].assign(count, round);
      MPI_Accumulate(written[round].data(), count, MPI_INT64_T, group.right(), 0, count,
                     MPI_INT64_T, MPI_REPLACE, window.handle());
      MPI_Fetch_and_op(&kCleared, &read[round], MPI_INT64_T, group.right(), 0, MPI_REPLACE,
                       window.handle());
    }
  });
  for (int round = 0; round < kRounds; ++round) check_equal(read[round], round, "the value read");
  check_equal(window.load<int64_t>(0), kCleared, "the last value");
}

// Too long for one atomic operation of any transport.
void accumulate_long(const Group& group) {
  const size_t count = group.clamp(3 * kMiB) / sizeof(double);
  const int length = static_cast<int>(count);
  const std::vector<double> terms = numbers<double>(count, group.rank, 1);
  std::vector<double> sums(count);
  Window window(group, count * sizeof(double));
  std::memcpy(window.data(), numbers<double>(count, group.left(), 1).data(),
              count * sizeof(double));
  window.epoch(Sync::kFence, [&] {
    MPI_Accumulate(terms.data(), length, MPI_DOUBLE, group.right(), 0, length, MPI_DOUBLE, MPI_SUM,
                   window.handle());
    MPI_Get_accumulate(terms.data(), length, MPI_DOUBLE, sums.data(), length, MPI_DOUBLE,
                       group.right(), 0, length, MPI_DOUBLE, MPI_SUM, window.handle());
  });
  const std::vector<double> added = numbers<double>(count, group.left(), 1);
  for (size_t i = 0; i < count; ++i) {
    check(sums[i] == 2 * terms[i], "to fetch twice the term");
    check(window.load<double>(i * sizeof(double)) == 3 * added[i], "three times the term");
  }
}

// The miss differs from the word in its upper half alone.
template <class Integer>
void miss_then_hit(const Group& group) {
  constexpr Integer kHigh = Integer{1} << (8 * sizeof(Integer) - 2);
  Window window(group, sizeof(Integer));
  window.store<Integer>(0, kHigh + group.rank);
  window.epoch(Sync::kShared, [&] {
    const int right = group.right();
    const Integer old = kHigh + right;
    check_equal(window.compare_and_swap<Integer>(right, 1, right, 0), old, "a miss's result");
    check_equal(window.compare_and_swap<Integer>(old, -old, right, 0), old, "a hit's result");
  });
  check_equal(window.load<Integer>(0), -kHigh - group.rank, "the swapped word");
}

constexpr Case kAccumulateCases[] = {
    {"window/ops/accumulate", every_operation<Form::kAccumulate>},
    {"window/ops/get-accumulate", every_operation<Form::kGetAccumulate>},
    {"window/ops/fetch-and-op", every_operation<Form::kFetchAndOp>},
    {"window/ops/raccumulate", every_operation<Form::kRaccumulate>},
    {"window/ops/rget-accumulate", every_operation<Form::kRgetAccumulate>},
    {"window/ops/strided", accumulate_strided},
    {"window/accumulate-in-order", accumulate_in_order},
    {"window/accumulate-long", accumulate_long},
    {"window/compare-and-swap-32", miss_then_hit<int32_t>},
    {"window/compare-and-swap-64", miss_then_hit<int64_t>},
};

}  // namespace

Cases accumulate_cases() { return kAccumulateCases; }

}  // namespace weft::mpi_test
