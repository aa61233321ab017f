#pragma once

#include <rdma/rdma_cma.h>

#include "tests/conformance/device.hpp"

namespace weft::conformance {

// Connects two queue pairs through rdma_cm, at WEFT_TEST_ADDRESS. The kernel's iWARP has no other
// way.
class CmLink {
 public:
  CmLink(const ibv_qp& caller, const ibv_qp& answerer);

 private:
  // Returns the id that the event is about.
  rdma_cm_id* await(rdma_cm_event_type type) const;
  Owned<rdma_cm_id> create_id() const;

  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> events_;
  Owned<rdma_cm_id> listener_ = create_id();
  Owned<rdma_cm_id> caller_ = create_id();
  Owned<rdma_cm_id> answerer_{nullptr, rdma_destroy_id};
};

}  // namespace weft::conformance
