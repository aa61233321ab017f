#pragma once

#include "util/address.hpp"

namespace weft::verbs::rdm {

// An engine, anywhere: an endpoint's address, and the number of a scalable endpoint's context.
struct PeerName {
  std::string text() const {
    return context == 0 ? address.text() : address.text() + ", context " + std::to_string(context);
  }
  auto operator<=>(const PeerName&) const = default;  // NOLINT(modernize-use-nullptr)

  Address address;
  uint16_t context = 0;
};

}  // namespace weft::verbs::rdm
