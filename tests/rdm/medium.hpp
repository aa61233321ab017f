#pragma once

#include "prov/rdm/transport.hpp"

namespace weft::rdm::test {

// What the channels of one kind need around them. channel_test.cpp runs over each kind.
class Medium {
 public:
  virtual ~Medium() = default;

  // At a new address.
  virtual std::unique_ptr<Transport> open_transport() = 0;
  // Lets every peer read and write this memory, for as long as the medium lasts.
  virtual Segment share(std::span<std::byte> memory) = 0;
  // If not, a link ends only with its association, and an operation that is at fault fails alone.
  virtual bool has_links_that_break() const { return true; }
};

// The device that FI_WEFT_DEVICE names, at WEFT_TEST_ADDRESS. Without those, soft0 on loopback.
std::unique_ptr<Medium> open_verbs_medium();
std::unique_ptr<Medium> open_shm_medium();

}  // namespace weft::rdm::test
