#pragma once

#include <mutex>
#include <optional>

#include "core/hmem/region.hpp"

namespace weft::rdm {

// For an endpoint that serves requests on behalf of connections that are not its own. A request
// names one in its tag. One for no bytes makes the NIC's earlier writes visible on the devices.
class Gate {
 public:
  // The two calls are made under this, and so is all that changes memory. So nothing lands once its
  // connection has ended.
  std::mutex& mutex() noexcept { return mutex_; }
  // What may touch device memory for the connection. Nothing if that has ended.
  virtual std::optional<hmem::Means> admit(uint64_t connection) noexcept = 0;
  // In the place of a CQ entry, for an admitted write that has been carried out.
  virtual void on_cq_data(uint64_t connection, uint64_t data) = 0;

 protected:
  ~Gate() = default;

 private:
  std::mutex mutex_;
};

}  // namespace weft::rdm
