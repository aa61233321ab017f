#pragma once

#include "core/counter.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs {

// A memory region, registered on each of the domain's rails. Its descriptor is the object itself,
// and its key has the first rail's in the low half and the second's in the high half.
// Where the application chooses the keys, peers reach it only through the CPU.
class Mr : public Object<fid_mr> {
 public:
  Mr(Domain& domain, const fi_mr_attr& attr, uint64_t flags);
  ~Mr();

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);

  // On the first rail.
  static uint32_t local_key(const void* descriptor) noexcept {
    return static_cast<const Mr*>(descriptor)->local_key_;
  }

 private:
  void register_on_rails(const iovec& iov, uint64_t access);

  Use<Domain> domain_;
  Use<Counter> counter_;
  bool listed_ = false;  // in the domain's Regions
  uint32_t local_key_ = 0;
  std::array<Pin, kMaxRails> regions_;
};

extern fi_ops_mr mr_ops;

}  // namespace weft::verbs
