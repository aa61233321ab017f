#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "core/object.hpp"
#include "prov/verbs/cm_service.hpp"
#include "prov/verbs/msg/requests.hpp"

namespace weft::verbs {

class Fabric : public Object<fid_fabric> {
 public:
  Fabric(const fi_fabric_attr& attr, fi_ops_fabric& table, void* context);

  CmService& cm() noexcept { return *cm_; }
  // Here, because a request outlives its passive endpoint until the application answers it.
  msg::Requests& requests() noexcept { return requests_; }

 private:
  std::shared_ptr<CmService> cm_;
  msg::Requests requests_;
};

}  // namespace weft::verbs
