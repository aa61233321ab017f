#pragma once

#include "core/context.hpp"
#include "prov/verbs/protection_domain.hpp"

namespace weft::verbs::msg {

// Builds the work requests for the device's own atomics, which act on one 64-bit integer. The
// device always returns the old value, whether or not the application wants it. So this class
// keeps a registered result slot for each place in the send queue.
class DeviceAtomics {
 public:
  DeviceAtomics(const ProtectionDomain& rail, size_t send_depth);

  // Refuses, with a log line, an operation that the device cannot carry out.
  static Status check(const Transfer& transfer, const Access& access);

  // The slot of the request that has this number in the send queue.
  ibv_sge result_slot(uint64_t request_number) noexcept;
  // The request points to `result`.
  static ibv_send_wr make_request(const Transfer& transfer, const Access& access,
                                  ibv_sge& result) noexcept;

 private:
  std::vector<uint64_t> results_;
  Handle<ibv_mr> region_;
};

}  // namespace weft::verbs::msg
