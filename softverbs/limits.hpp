#pragma once

#include <cstdint>

// What no profile changes. A profile's own limits are no higher than these.
namespace weft::softverbs {

inline constexpr uint32_t kMaxQps = 1U << 20;
inline constexpr uint32_t kMaxSges = 8;
inline constexpr uint32_t kMaxInline = 512;
inline constexpr uint32_t kMaxReadsInFlight = 16;
inline constexpr uint32_t kMtu = 4096;
inline constexpr uint8_t kEndlessRnrRetries = 7;

inline constexpr uint16_t kLid = 1;
inline constexpr uint64_t kGuid = 0x0200'0000'0000'0001;  // locally administered

}  // namespace weft::softverbs
