#pragma once

#include "prov/verbs/device.hpp"
#include "prov/verbs/settings.hpp"

namespace weft::verbs::channel {

// The sizes of a rail's buffers and queues: the settings, as far as the device allows, and as far
// as the limit on locked memory does. A NIC's queues count against that limit too.
struct Sizes {
  static constexpr size_t kLeastReceiveBuffers = 64;
  static constexpr size_t kLeastSendBuffers = 16;

  // Whether the device's limits leave room for the least that a Hello may state.
  static bool fit(const Device& device) noexcept;

  Sizes(const Device& device, const Settings& settings) noexcept;

  // From one buffer to the next.
  size_t stride() const noexcept;
  size_t buffer_bytes() const noexcept { return (shared_buffers + send_buffers) * stride(); }
  // False if there are as few as there can be.
  bool halve_buffers() noexcept;

  uint32_t eager_size;
  uint32_t credits;
  uint32_t send_depth;
  size_t shared_buffers;  // for receives. Zero where each connection has its own
  size_t send_buffers = 128;
  // With these, some 1,400 peers can stop with all the requests that they are assured of.
  size_t cq_entries = 16383;
  uint32_t connection_weight = 1;  // against FI_WEFT_CONNECTIONS
  bool is_cramped = false;         // by the limit on locked memory

 private:
  void fit_within(size_t limit, size_t connections) noexcept;
};

}  // namespace weft::verbs::channel
