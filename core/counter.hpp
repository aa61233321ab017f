#pragma once

#include "core/domain_base.hpp"
#include "core/tally.hpp"

namespace weft {

// A counter. Reading it polls whatever is bound to it.
class Counter : public Object<fid_cntr> {
 public:
  Counter(DomainBase& domain, const fi_cntr_attr& attr, void* context);
  ~Counter();

  const DomainBase& domain() const noexcept { return *domain_; }
  Waitable& waitable() noexcept { return waitable_; }
  Tally& tally() noexcept { return tally_; }
  // For a region's counter, since any endpoint may serve the region.
  void poll_whole_domain();
  // fi_trywait: whether the application has read the values that stand now.
  bool may_sleep();

  Status control(int command, void* argument);
  uint64_t read();
  uint64_t read_errors();
  void add(uint64_t count) noexcept { tally_.add(count); }
  void add_errors(uint64_t count) noexcept { tally_.add_errors(count); }
  void set(uint64_t value) noexcept { tally_.set(value); }
  void set_errors(uint64_t value) noexcept { tally_.set_errors(value); }
  Status wait(uint64_t threshold, int timeout);

 private:
  Use<DomainBase> domain_;
  Waitable waitable_;
  Tally tally_;
  std::atomic<uint64_t> successes_seen_{0};
  std::atomic<uint64_t> errors_seen_{0};
};

}  // namespace weft
