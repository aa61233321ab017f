#include "prov/verbs/cq.hpp"

#include "prov/verbs/rdm/engine.hpp"
#include "util/backoff.hpp"

namespace weft::verbs {
namespace {

constinit fi_ops_cq cq_ops = [] {
  auto ops = unsupported_ops<fi_ops_cq>();
  ops.read = op<&Cq::read>;
  ops.readfrom = op<&Cq::read_from>;
  ops.readerr = op<&Cq::read_error>;
  ops.sread = op<&Cq::wait>;
  ops.sreadfrom = op<&Cq::wait_from>;
  ops.signal = op<&Cq::signal>;
  ops.strerror = op<&Cq::describe_error>;
  return ops;
}();

// No endpoint has FI_SOURCE.
ssize_t without_sources(ssize_t count, fi_addr_t* sources) noexcept {
  if (count > 0 && sources != nullptr) std::fill_n(sources, count, FI_ADDR_NOTAVAIL);
  return count;
}

}  // namespace

Cq::Cq(Domain& domain, fi_cq_attr& attr, void* context)
    : Object(FI_CLASS_CQ, fid_ops<Cq>, context),
      engines_lock_(domain.lock_kind()),
      can_wait_(attr.wait_obj != FI_WAIT_NONE),
      domain_(&domain),
      completions_(attr.format, attr.size, domain.lock_kind()) {
  ops = &cq_ops;
  allow_flags(attr.flags, FI_AFFINITY);
  if (can_wait_ && attr.wait_obj != FI_WAIT_UNSPEC && attr.wait_obj != FI_WAIT_YIELD) {
    Log().fail(Status::kNotImplemented, "a CQ cannot use wait object %d",
               static_cast<int>(attr.wait_obj));
  }
  if (attr.format == FI_CQ_FORMAT_UNSPEC) attr.format = FI_CQ_FORMAT_CONTEXT;
}

void Cq::start_driving(rdm::Engine& engine) {
  const std::lock_guard guard(engines_lock_);
  if (std::find(engines_.begin(), engines_.end(), &engine) == engines_.end()) {
    engines_.push_back(&engine);
  }
}

void Cq::stop_driving(rdm::Engine& engine) noexcept {
  const std::lock_guard guard(engines_lock_);
  std::erase(engines_, &engine);
}

// If another thread is already driving the endpoints, waiting for it would gain nothing.
inline void Cq::drive() {
  if (const std::unique_lock guard(engines_lock_, std::try_to_lock); guard) {
    for (rdm::Engine* engine : engines_) engine->drive();
  }
  if (drives_msg_.load(std::memory_order_relaxed)) domain_->msg_engine().drive();
}

ssize_t Cq::read(void* buffer, size_t count) {
  if (buffer == nullptr && count != 0) Log().fail(Status::kInvalid, "buf is null");
  drive();
  return completions_.read(buffer, count);
}

ssize_t Cq::read_from(void* buffer, size_t count, fi_addr_t* sources) {
  return without_sources(read(buffer, count), sources);
}

ssize_t Cq::read_error(fi_cq_err_entry* error, uint64_t /*flags*/) {
  return completions_.read_error(required(error, "buf"), domain_->fabric().api_version);
}

// A threshold is only a hint, so the first entry ends the wait.
ssize_t Cq::wait(void* buffer, size_t count, const void* /*condition*/, int timeout) {
  if (!can_wait_) Log().fail(Status::kInvalid, "the CQ has no wait object");
  ssize_t result = 0;
  poll_until(Deadline::from_timeout(timeout), [&] {
    result = read(buffer, count);
    return result != -FI_EAGAIN || signaled_.exchange(false);
  });
  return result;
}

ssize_t Cq::wait_from(void* buffer, size_t count, fi_addr_t* sources, const void* condition,
                      int timeout) {
  return without_sources(wait(buffer, count, condition, timeout), sources);
}

const char* Cq::describe_error(int device_error, const void* /*data*/, char* buffer,
                               size_t size) const {
  return copy_text(device_error != 0 ? ibv_wc_status_str(static_cast<ibv_wc_status>(device_error))
                                     : "not an error of the device",
                   buffer, size);
}

}  // namespace weft::verbs
