#pragma once

#include <cstdint>

namespace weft::softverbs {

inline constexpr uint32_t kMaxQps = 1U << 20;
inline constexpr uint32_t kMaxWorkRequests = 32768;
inline constexpr uint32_t kMaxCqEntries = (1U << 22) - 1;
inline constexpr uint32_t kMaxSges = 8;
inline constexpr uint32_t kMaxInline = 512;
inline constexpr uint32_t kMaxReadsInFlight = 16;
inline constexpr uint32_t kMaxMessage = 1U << 30;

}  // namespace weft::softverbs
