#pragma once

#include "util/address.hpp"

namespace weft::rdm {

// An endpoint's address, and the number of its context if it is scalable.
struct PeerName {
  std::string text() const {
    return context == 0 ? address.text() : address.text() + ", context " + std::to_string(context);
  }
  auto operator<=>(const PeerName&) const = default;  // NOLINT(modernize-use-nullptr)

  Address address;
  uint16_t context = 0;
};

}  // namespace weft::rdm
