#pragma once

#include <memory>

#include "core/hmem/region.hpp"

namespace weft::verbs {

// What the descriptor of a buffer points to.
struct Descriptor {
  static const Descriptor& of(const void* descriptor) noexcept {
    return *static_cast<const Descriptor*>(descriptor);
  }

  uint32_t local_key = 0;
  std::shared_ptr<hmem::Region> device{};  // null for host memory
};

}  // namespace weft::verbs
