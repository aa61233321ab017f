#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::rdm::test {

using Buffer = std::vector<std::byte>;

// A shorter one of the same seed is a prefix of it.
inline Buffer pattern(size_t size, uint64_t seed = 1) {
  Buffer bytes(size);
  std::byte* start = bytes.data();
  for (size_t i = 0; i < size; ++i) start[i] = static_cast<std::byte>(1 + (seed + i * 7) % 251);
  return bytes;
}

}  // namespace weft::rdm::test
