#pragma once

#include "core/counter_values.hpp"
#include "core/domain_base.hpp"

namespace weft {

// A counter. Reading it polls whatever is bound to it.
class Counter : public Object<fid_cntr> {
 public:
  Counter(DomainBase& domain, const fi_cntr_attr& attr, void* context);
  ~Counter();

  const DomainBase& domain() const noexcept { return *domain_; }
  Waitable& waitable() noexcept { return waitable_; }
  CounterValues& values() noexcept { return values_; }
  // Makes the counter poll every endpoint of the domain. A memory region's counter needs that,
  // because any endpoint may handle a write to the region.
  void poll_whole_domain();
  // For fi_trywait: returns whether the application has read the current values.
  bool may_sleep();

  Status control(int command, void* argument);
  uint64_t read();
  uint64_t read_errors();
  void add(uint64_t count) noexcept { values_.add(count); }
  void add_errors(uint64_t count) noexcept { values_.add_errors(count); }
  void set(uint64_t value) noexcept { values_.set(value); }
  void set_errors(uint64_t value) noexcept { values_.set_errors(value); }
  Status wait(uint64_t threshold, int timeout);

 private:
  Use<DomainBase> domain_;
  Waitable waitable_;
  CounterValues values_;
  std::atomic<uint64_t> successes_seen_{0};
  std::atomic<uint64_t> errors_seen_{0};
};

}  // namespace weft
