#pragma once

#include <rdma/fabric.h>

#include <list>

#include "prov/verbs/cm_id.hpp"

namespace weft::verbs::msg {

// Connection requests that the application has neither rejected nor opened an endpoint for. The
// caller holds the CmService's mutex.
class Requests {
 public:
  explicit Requests(CmService& cm) noexcept : cm_(cm) {}
  ~Requests();

  // Returns the handle for the request's fi_info.
  fid* add(CmId id);
  // Removes the request. Fails if the handle is not one of ours, or has already been taken.
  CmId take(const fid* handle);

 private:
  // Events are ignored here. If the connecting peer gives up, the later fi_accept fails.
  struct Request final : CmHandler {
    void on_event(const CmEvent& /*event*/) override {}

    fid handle{.fclass = FI_CLASS_CONNREQ};
    CmId id;
  };

  CmService& cm_;
  std::list<Request> requests_;
};

}  // namespace weft::verbs::msg
