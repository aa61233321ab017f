#pragma once

#include "prov/verbs/domain.hpp"

namespace weft::verbs {

// A memory region, registered on each of the domain's rails. Its descriptor is the object itself,
// and its key has the first rail's in the low half and the second's in the high half.
class Mr : public Object<fid_mr> {
 public:
  Mr(Domain& domain, const fi_mr_attr& attr, uint64_t flags);

  // On the first rail.
  static uint32_t local_key(const void* descriptor) noexcept {
    return static_cast<const Mr*>(descriptor)->local_key_;
  }

 private:
  Use<Domain> domain_;
  uint32_t local_key_ = 0;
  std::array<Handle<ibv_mr>, kMaxRails> regions_;
};

extern fi_ops_mr mr_ops;

}  // namespace weft::verbs
