#pragma once

#include <rdma/fabric.h>

#include <list>

#include "prov/verbs/cm_id.hpp"

namespace weft::verbs::msg {

// Connection requests that the application has not yet answered. Under the CmService's mutex.
class Requests {
 public:
  explicit Requests(CmService& cm) noexcept : cm_(cm) {}
  ~Requests();

  // Returns the handle for the request's fi_info.
  fid* add(CmId id);
  // Fails if the handle is not one of ours, or has been used.
  CmId take(const fid* handle);

 private:
  // If the caller gives up, accepting will fail.
  struct Request final : CmHandler {
    void on_event(const CmEvent& /*event*/) override {}

    fid handle{.fclass = FI_CLASS_CONNREQ};
    CmId id;
  };

  CmService& cm_;
  std::list<Request> requests_;
};

}  // namespace weft::verbs::msg
