#pragma once

#include <cstdint>

namespace weft::verbs::msg {

// The key of a MSG domain's region. It is the NIC's alone, unless some access needs the relay.
struct RegionKey {
  enum Trait : uint8_t {
    kOnDevice = 1,
    kWriteOnly = 2,
    kBeyondNic = 4,  // then `number` is the relay's
    kCqDataTakesNoReceive = 8,
  };

  static RegionKey of(uint64_t key) noexcept {
    return {static_cast<uint32_t>(key), static_cast<uint16_t>(key >> 32),
            key >> 56 == kMark ? static_cast<uint8_t>(key >> 48) : uint8_t{0}};
  }
  uint64_t word() const noexcept {
    return kMark << 56 | uint64_t{traits} << 48 | uint64_t{relay_port} << 32 | number;
  }
  bool has(Trait trait) const noexcept { return (traits & trait) != 0; }

  static constexpr uint64_t kMark = 0xE7;

  uint32_t number;
  uint16_t relay_port;
  uint8_t traits;
};

}  // namespace weft::verbs::msg
