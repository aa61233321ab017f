#pragma once

#include <array>
#include <cstddef>

namespace weft::softverbs {

// A verbs structure with room behind it for its extended form, to which applications simply cast.
template <class Plain, class Extended>
struct Extensible : Plain {
  explicit Extensible(const Plain& plain) noexcept : Plain(plain) {}

  Extended& extended() noexcept { return *reinterpret_cast<Extended*>(static_cast<Plain*>(this)); }

  std::array<std::byte, sizeof(Extended) - sizeof(Plain)> extension{};
};

}  // namespace weft::softverbs
