#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <memory>

#include "softverbs/device.hpp"

namespace weft::softverbs {

// Counts the objects that stand on another, which cannot be destroyed before them.
class Users {
 public:
  class Use {
   public:
    explicit Use(Users* users) noexcept : users_(users) {
      if (users_ != nullptr) ++users_->count_;
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      if (users_ != nullptr) --users_->count_;
    }

   private:
    Users* users_;
  };

  bool in_use() const noexcept { return count_ != 0; }

 private:
  std::atomic<uint32_t> count_{0};
};

class Pd : public ibv_pd, public Users {
 public:
  Pd();

  Device& device() const noexcept { return *device_; }

 private:
  std::shared_ptr<Device> device_;
};

class Mr : public ibv_mr {
 public:
  Mr(Pd& domain, void* address, size_t size, uint32_t access);
  ~Mr();

 private:
  Users::Use pd_use_;
  Device& device_;
};

}  // namespace weft::softverbs
