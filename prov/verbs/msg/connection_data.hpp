#pragma once

#include <rdma/fi_endpoint.h>

#include <array>

#include "core/object.hpp"
#include "prov/verbs/cm_id.hpp"

namespace weft::verbs::msg {

// The application's connection data. On the wire a length byte comes first, because rdma_cm pads
// the private data that it carries.
class ConnectionData {
 public:
  static constexpr size_t kLimit = CmId::kMaxData - 1;

  ConnectionData() = default;
  // As fi_cm(3) says, what does not fit is dropped.
  ConnectionData(const void* data, size_t size) {
    if (size != 0) required(static_cast<const std::byte*>(data), "param");
    wire_[0] = static_cast<std::byte>(std::min(size, kLimit));
    copy_bytes(&wire_[1], data, std::min(size, kLimit));
  }

  Bytes wire() const noexcept { return Bytes(wire_).first(1 + static_cast<size_t>(wire_[0])); }

  static Bytes from_wire(Bytes wire) noexcept {
    if (wire.empty()) return {};
    return wire.subspan(1, std::min({static_cast<size_t>(wire[0]), wire.size() - 1, kLimit}));
  }

 private:
  std::array<std::byte, CmId::kMaxData> wire_{};
};

inline bool is_cm_data_size_option(int level, int name) noexcept {
  return level == FI_OPT_ENDPOINT && name == FI_OPT_CM_DATA_SIZE;
}

}  // namespace weft::verbs::msg
