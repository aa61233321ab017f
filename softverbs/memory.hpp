#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "softverbs/device.hpp"
#include "softverbs/faults.hpp"
#include "util/use.hpp"

namespace weft::softverbs {

class Pd : public ibv_pd, public Users {
 public:
  Pd();

  Device& device() const noexcept { return *device_; }

 private:
  std::shared_ptr<Device> device_;
};

class Mr : public ibv_mr, public Users {
 public:
  Mr(Pd& domain, void* address, size_t size, uint32_t access);
  ~Mr();

 private:
  Use<Pd> pd_use_;
  Device& device_;
  LockedMemory locked_;
};

}  // namespace weft::softverbs
