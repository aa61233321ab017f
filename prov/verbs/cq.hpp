#pragma once

#include <atomic>
#include <vector>

#include "core/completions.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs {

namespace rdm {
class Engine;
}

// A completion queue. Reading it drives the progress of whatever is bound to it.
class Cq : public Object<fid_cq> {
 public:
  Cq(Domain& domain, fi_cq_attr& attr, void* context);

  const Domain& domain() const noexcept { return *domain_; }
  Completions& completions() noexcept { return completions_; }

  // Not under a Progress's lock.
  void start_driving(rdm::Engine& engine);
  void stop_driving(rdm::Engine& engine) noexcept;
  void start_driving_msg() noexcept { drives_msg_.store(true, std::memory_order_relaxed); }

  ssize_t read(void* buffer, size_t count);
  ssize_t read_from(void* buffer, size_t count, fi_addr_t* sources);
  ssize_t read_error(fi_cq_err_entry* error, uint64_t flags);
  ssize_t wait(void* buffer, size_t count, const void* condition, int timeout);
  ssize_t wait_from(void* buffer, size_t count, fi_addr_t* sources, const void* condition,
                    int timeout);
  void signal() noexcept { signaled_ = true; }
  const char* describe_error(int device_error, const void* data, char* buffer, size_t size) const;

 private:
  void drive();

  Genlock engines_lock_;
  std::vector<rdm::Engine*> engines_;
  std::atomic<bool> drives_msg_{false};
  std::atomic<bool> signaled_{false};
  bool can_wait_;
  Use<Domain> domain_;
  Completions completions_;
};

}  // namespace weft::verbs
