#pragma once

#include <atomic>

#include "core/completions.hpp"
#include "core/domain_base.hpp"

namespace weft {

// A completion queue. Reading it polls whatever is bound to it.
class alignas(kCacheLine) Cq : public Object<fid_cq> {
 public:
  Cq(DomainBase& domain, fi_cq_attr& attr, void* context);

  const DomainBase& domain() const noexcept { return *domain_; }
  Waitable& waitable() noexcept { return waitable_; }
  Completions& completions() noexcept { return completions_; }
  // fi_trywait
  bool may_sleep();

  Status control(int command, void* argument) { return waitable_.control(command, argument); }
  ssize_t read(void* buffer, size_t count) { return read_from(buffer, count, nullptr); }
  ssize_t read_from(void* buffer, size_t count, fi_addr_t* sources);
  ssize_t read_error(fi_cq_err_entry* error, uint64_t flags);
  ssize_t wait(void* buffer, size_t count, const void* condition, int timeout) {
    return wait_from(buffer, count, nullptr, condition, timeout);
  }
  ssize_t wait_from(void* buffer, size_t count, fi_addr_t* sources, const void* condition,
                    int timeout);
  void signal();
  const char* describe_error(int device_error, const void* data, char* buffer, size_t size) const;

 private:
  Use<DomainBase> domain_;
  Waitable waitable_;
  Completions completions_;
  std::atomic<uint64_t> signals_{0};
  std::atomic<uint64_t> signals_seen_{0};
};

}  // namespace weft
