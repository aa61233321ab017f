#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace weft {

// A floating-point number of 8 or 16 bits, which computes as a double and rounds to nearest even.
// Without infinities (E4M3) the last exponent holds numbers too, and only all ones is a NaN.
template <class Bits, int Mantissa, bool Infinities = true>
struct SmallFloat {
  static constexpr int kWidth = 8 * sizeof(Bits);
  static constexpr unsigned kSign = 1U << (kWidth - 1);
  static constexpr unsigned kNan = kSign - 1;
  static constexpr unsigned kOne = 1U << Mantissa;
  static constexpr unsigned kOverflow = Infinities ? kSign - kOne : kNan;
  static constexpr int kLeastExponent = 2 - (1 << (kWidth - Mantissa - 2));

  static SmallFloat from(double value) noexcept {
    const unsigned sign = std::signbit(value) ? kSign : 0;
    if (!std::isfinite(value)) return {Bits(sign | (std::isnan(value) ? kNan : kOverflow))};
    const int exponent = std::max(std::ilogb(value), kLeastExponent);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), Mantissa - exponent));
    const double code = std::ldexp(exponent - kLeastExponent, Mantissa) + steps;
    return {Bits(sign | static_cast<unsigned>(std::min<double>(code, kOverflow)))};
  }

  double value() const noexcept {
    const unsigned code = bits & kNan;
    const int field = static_cast<int>(code >> Mantissa);
    double size = std::ldexp(code % kOne + (field != 0 ? kOne : 0),
                             std::max(field, 1) - 1 + kLeastExponent - Mantissa);
    if (code >= kOverflow) size = std::numeric_limits<double>::quiet_NaN();
    if (Infinities && code == kOverflow) size = std::numeric_limits<double>::infinity();
    return (bits & kSign) != 0 ? -size : size;
  }

  Bits bits;
};

}  // namespace weft
