#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <optional>

#include "softverbs/device.hpp"
#include "softverbs/dmabuf.hpp"
#include "softverbs/faults.hpp"
#include "util/use.hpp"

namespace weft::softverbs {

// It switches no lock off, because the agent shares every queue with the application.
struct Td : ibv_td, Users {
  explicit Td(ibv_context* of) noexcept : ibv_td{of} {}
};

class Pd : public ibv_pd, public Users {
 public:
  explicit Pd(ibv_context* of);
  // A parent domain. It has the handle of the domain that it stands for.
  explicit Pd(const ibv_parent_domain_init_attr& attr);

  Device& device() const noexcept { return *device_; }

 private:
  std::shared_ptr<Device> device_;
  Use<Pd> original_;
  Use<Td> thread_domain_;
};

class Mr : public ibv_mr, public Users {
 public:
  Mr(Pd& domain, void* address, size_t size, uint64_t iova, uint32_t access);
  Mr(Pd& domain, const DmabufRange& range, uint64_t iova, uint32_t access);
  ~Mr();

 private:
  void admit(uint64_t iova, uint32_t access) const;
  void grant(const void* memory, uint64_t iova, uint32_t access);

  Use<Pd> pd_use_;
  Device& device_;
  std::optional<LockedMemory> locked_;
  std::optional<DmabufMapping> dmabuf_;  // whose pages count against no limit
};

}  // namespace weft::softverbs
