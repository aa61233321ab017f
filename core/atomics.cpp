#include "core/atomics.hpp"

#include <array>
#include <bit>
#include <complex>
#include <cstring>
#include <mutex>

#include "core/small_float.hpp"
#include "util/mutex.hpp"

namespace weft {
namespace {

// These are given as numbers, because libfabric's headers before 2.0 lack the names.
constexpr auto kDiff = static_cast<fi_op>(19);
constexpr int kFirstSmallFloat = 16;

template <class T>
constexpr bool kIsInteger =
    std::is_integral_v<T> || std::is_same_v<T, __int128_t> || std::is_same_v<T, __uint128_t>;
template <class T>
constexpr bool kIsOrdered = !requires(T value) {
  value.imag();
};

template <class T>
concept IsSmallFloat = requires(T value) {
  value.bits;
};

template <class T>
T combine_ordered(fi_op op, T old, T operand, T compare) noexcept {
  switch (op) {
    case FI_MIN: return operand < old ? operand : old;
    case FI_MAX: return operand > old ? operand : old;
    case FI_CSWAP_LE: return compare <= old ? operand : old;
    case FI_CSWAP_LT: return compare < old ? operand : old;
    case FI_CSWAP_GE: return compare >= old ? operand : old;
    case FI_CSWAP_GT: return compare > old ? operand : old;
    default: return old;
  }
}

// Signed integers are passed as unsigned ones, so that an overflow wraps.
template <class T>
T combine_arithmetic(fi_op op, T old, T operand, T mask) noexcept {
  if constexpr (kIsInteger<T>) {
    if (op == FI_BOR) return old | operand;
    if (op == FI_BAND) return old & operand;
    if (op == FI_BXOR) return old ^ operand;
    if (op == FI_MSWAP) return (operand & mask) | (old & ~mask);
  }
  return op == FI_SUM ? old + operand : op == FI_PROD ? old * operand : old - operand;
}

bool is_bitwise(fi_op op) noexcept {
  return op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
}

bool needs_order(fi_op op) noexcept {
  return op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);
}

template <class T>
T combine(fi_op op, T old, T operand, T compare) noexcept {
  using Unsigned = std::conditional_t<sizeof(T) <= sizeof(uint64_t), uint64_t, __uint128_t>;
  using Wide = std::conditional_t<kIsInteger<T>, Unsigned, T>;
  const auto truth = [](bool value) { return value ? T(1) : T(0); };
  switch (op) {
    case FI_ATOMIC_READ: return old;
    case FI_ATOMIC_WRITE: return operand;
    case FI_LOR: return truth(old != T(0) || operand != T(0));
    case FI_LAND: return truth(old != T(0) && operand != T(0));
    case FI_LXOR: return truth((old != T(0)) != (operand != T(0)));
    case FI_CSWAP: return compare == old ? operand : old;
    case FI_CSWAP_NE: return compare != old ? operand : old;
    default: break;
  }
  if constexpr (kIsOrdered<T>) {
    if (needs_order(op)) return combine_ordered(op, old, operand, compare);
  }
  return static_cast<T>(combine_arithmetic(op, Wide(old), Wide(operand), Wide(compare)));
}

// Only a computed value is rounded: one that is kept or swapped in keeps its bits.
template <IsSmallFloat T>
T combine(fi_op op, T old, T operand, T compare) noexcept {
  if (op == FI_ATOMIC_WRITE) return operand;
  const double next = combine(op, old.value(), operand.value(), compare.value());
  const bool kept = std::bit_cast<uint64_t>(next) == std::bit_cast<uint64_t>(old.value());
  return kept ? old : T::from(next);
}

template <class T>
T element(const std::byte* from, size_t offset) noexcept {
  T value{};
  if (from != nullptr) std::memcpy(static_cast<void*>(&value), from + offset, sizeof value);
  return value;
}

template <size_t Size>
using Word = std::conditional_t<
    Size == 1, uint8_t,
    std::conditional_t<Size == 2, uint16_t, std::conditional_t<Size == 4, uint32_t, uint64_t>>>;

constinit Mutex wide_mutex;

// A read stores nothing, so it works on read-only memory.
template <class T>
void update(fi_op op, std::byte* target, T operand, T compare, std::byte* result) noexcept {
  if constexpr (sizeof(T) <= sizeof(uint64_t)) {
    if (reinterpret_cast<uintptr_t>(target) % sizeof(T) == 0) {
      auto* word = reinterpret_cast<Word<sizeof(T)>*>(target);
      auto old = __atomic_load_n(word, __ATOMIC_SEQ_CST);
      const auto next = [&] {
        return std::bit_cast<decltype(old)>(combine(op, std::bit_cast<T>(old), operand, compare));
      };
      while (op != FI_ATOMIC_READ &&
             !__atomic_compare_exchange_n(word, &old, next(), true, __ATOMIC_SEQ_CST,
                                          __ATOMIC_SEQ_CST)) {
      }
      if (result != nullptr) std::memcpy(result, &old, sizeof old);
      return;
    }
  }
  const std::lock_guard guard(wide_mutex);
  if (result != nullptr) std::memcpy(result, target, sizeof(T));
  if (op == FI_ATOMIC_READ) return;
  // Static, so that a long double's padding is zeros, and not our stack for peers to read.
  static T next;
  next = combine(op, element<T>(target, 0), operand, compare);
  std::memcpy(target, &next, sizeof next);
}

template <class T>
void update_all(fi_op op, const AtomicBuffers& buffers) noexcept {
  for (size_t at = 0; at < buffers.size; at += sizeof(T)) {
    update(op, buffers.target + at, element<T>(buffers.operand, at),
           element<T>(buffers.compare, at),
           buffers.result != nullptr ? buffers.result + at : nullptr);
  }
}

// A long double takes update()'s way, which keeps our stack out of its padding.
template <class T>
void reduce_all(fi_op op, const AtomicBuffers& buffers) noexcept {
  if constexpr (std::is_same_v<T, long double> || std::is_same_v<T, std::complex<long double>>) {
    update_all<T>(op, buffers);
  } else {
    for (size_t at = 0; at < buffers.size; at += sizeof(T)) {
      const T next =
          combine(op, element<T>(buffers.target, at), element<T>(buffers.operand, at), T{});
      std::memcpy(buffers.target + at, &next, sizeof next);
    }
  }
}

struct Type {
  size_t size;
  bool integer;
  bool ordered;
  void (*update)(fi_op, const AtomicBuffers&) noexcept;
  void (*reduce)(fi_op, const AtomicBuffers&) noexcept;
};

template <class... T>
constexpr std::array<Type, sizeof...(T)> kTypesOf{
    Type{sizeof(T), kIsInteger<T>, kIsOrdered<T>, update_all<T>, reduce_all<T>}...};

// The index is an fi_datatype.
constexpr auto& kTypes =
    kTypesOf<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, float,
             double, std::complex<float>, std::complex<double>, long double,
             std::complex<long double>, __int128_t, __uint128_t, SmallFloat<uint16_t, 10>,
             SmallFloat<uint16_t, 7>, SmallFloat<uint8_t, 3, false>, SmallFloat<uint8_t, 2>>;

}  // namespace

size_t size_of(fi_datatype datatype) noexcept {
  return static_cast<size_t>(datatype) < kTypes.size() ? kTypes[datatype].size : 0;
}

bool is_valid_atomic(AtomicForm form, fi_datatype datatype, fi_op op) noexcept {
  if (size_of(datatype) == 0 || static_cast<unsigned>(op) > kDiff) return false;
  if ((op >= FI_CSWAP && op <= FI_MSWAP) != (form == AtomicForm::kCompare)) return false;
  if (op == FI_ATOMIC_READ) return form == AtomicForm::kFetch;
  const Type& type = kTypes[datatype];
  return (type.integer || !is_bitwise(op)) && (type.ordered || !needs_order(op));
}

bool is_known_atomic(uint32_t api_version, fi_datatype datatype, fi_op op) noexcept {
  return api_version >= FI_VERSION(2, 0) ||
         (static_cast<int>(datatype) < kFirstSmallFloat && op != kDiff);
}

void apply_atomic(fi_datatype datatype, fi_op op, const AtomicBuffers& buffers) noexcept {
  kTypes[datatype].update(op, buffers);
}

void apply_reduction(fi_datatype datatype, fi_op op, std::byte* target, const std::byte* operand,
                     size_t size) noexcept {
  kTypes[datatype].reduce(op, {target, operand, nullptr, nullptr, size});
}

}  // namespace weft
