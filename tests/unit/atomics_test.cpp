// What libfabric 2.0 added to fi_atomic(3), which older headers give no way to ask for.

#include "core/atomics.hpp"

#include "tests/support/catch.hpp"

namespace weft::test {
namespace {

constexpr auto kDifference = static_cast<fi_op>(19);
constexpr int kFloat16 = 16;
constexpr int kBfloat16 = 17;
constexpr int kE4m3 = 18;
constexpr int kE5m2 = 19;

template <class T>
T applied(int datatype, fi_op op, T target, T operand) {
  const auto type = static_cast<fi_datatype>(datatype);
  REQUIRE(size_of(type) == sizeof(T));
  REQUIRE(is_valid_atomic(AtomicForm::kPlain, type, op));
  apply_atomic(type, op,
               {reinterpret_cast<std::byte*>(&target), reinterpret_cast<const std::byte*>(&operand),
                nullptr, nullptr, sizeof(T)});
  return target;
}

}  // namespace

TEST_CASE("small floats add, and round to nearest even") {
  CHECK(applied<uint16_t>(kFloat16, FI_SUM, 0x3C00, 0x4000) == 0x4200);   // 1 + 2
  CHECK(applied<uint16_t>(kFloat16, FI_SUM, 0x6800, 0x3C00) == 0x6800);   // 2048 + 1
  CHECK(applied<uint16_t>(kFloat16, FI_SUM, 0x6801, 0x3C00) == 0x6802);   // 2050 + 1
  CHECK(applied<uint16_t>(kFloat16, FI_SUM, 0x03FF, 0x0001) == 0x0400);   // out of the subnormals
  CHECK(applied<uint16_t>(kBfloat16, FI_SUM, 0x3F80, 0x4000) == 0x4040);  // 1 + 2
  CHECK(applied<uint8_t>(kE4m3, FI_SUM, 0x38, 0x40) == 0x44);             // 1 + 2
  CHECK(applied<uint8_t>(kE5m2, FI_SUM, 0x3C, 0x40) == 0x42);             // 1 + 2
}

TEST_CASE("small floats overflow and compare as their formats say") {
  CHECK(applied<uint16_t>(kFloat16, FI_SUM, 0x7BFF, 0x7BFF) == 0x7C00);  // infinity
  CHECK(applied<uint8_t>(kE4m3, FI_SUM, 0x76, 0x76) == 0x7E);            // 448, the largest
  CHECK(applied<uint8_t>(kE4m3, FI_SUM, 0x7E, 0x7E) == 0x7F);            // it has only a NaN
  CHECK(applied<uint16_t>(kFloat16, FI_MIN, 0x3C00, 0xC000) == 0xC000);  // 1 and -2
}

TEST_CASE("FI_DIFF subtracts from the target, from API 2.0 on") {
  CHECK(applied<int32_t>(FI_INT32, kDifference, 3, 5) == -2);
  CHECK(applied<double>(FI_DOUBLE, kDifference, 3.5, 1) == 2.5);
  CHECK(is_known_atomic(FI_VERSION(2, 0), FI_INT32, kDifference));
  CHECK(!is_known_atomic(FI_VERSION(1, 17), FI_INT32, kDifference));
}

}  // namespace weft::test
