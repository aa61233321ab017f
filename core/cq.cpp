#include "core/cq.hpp"

namespace weft {
namespace {

constinit Padded<fi_ops_cq> cq_ops = [] {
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

}  // namespace

Cq::Cq(DomainBase& domain, fi_cq_attr& attr, void* context)
    : Object(FI_CLASS_CQ, fid_ops<Cq>, context),
      domain_(&domain),
      waitable_(domain.lock_kind(), attr.wait_obj),
      completions_(attr.format, attr.size, domain.lock_kind(), waitable_.bell()) {
  ops = &cq_ops;
  allow_flags(attr.flags, FI_AFFINITY);
  if (attr.format == FI_CQ_FORMAT_UNSPEC) attr.format = FI_CQ_FORMAT_CONTEXT;
}

[[gnu::always_inline]] inline ssize_t Cq::read_from(void* buffer, size_t count,
                                                    fi_addr_t* sources) {
  if (buffer == nullptr && count != 0) Log().fail(Status::kInvalid, "buf is null");
  waitable_.progress();
  return completions_.read(buffer, count, sources);
}

ssize_t Cq::read_error(fi_cq_err_entry* error, uint64_t /*flags*/) {
  return completions_.read_error(required(error, "buf"), domain_->api_version());
}

// A threshold is only a hint, so the first entry ends the wait. A signal ends every wait that is
// under way, or else the next.
ssize_t Cq::wait_from(void* buffer, size_t count, fi_addr_t* sources, const void* /*condition*/,
                      int timeout) {
  if (buffer == nullptr && count != 0) Log().fail(Status::kInvalid, "buf is null");
  waitable_.require_wait_object();
  const uint64_t seen = signals_seen_;
  ssize_t result = -FI_EAGAIN;
  const auto ended = [&] {
    result = completions_.read(buffer, count, sources);
    if (result != -FI_EAGAIN) return true;
    const uint64_t signals = signals_;
    if (signals != seen) signals_seen_ = signals;
    return signals != seen;
  };
  // Any entry or signal that ends a follower's wait also ends the leader's, so the leader need not
  // check on its followers.
  waitable_.wait(Deadline::from_timeout(timeout), ended, [] { return false; });
  return result;
}

void Cq::signal() {
  waitable_.require_wait_object();
  ++signals_;
  waitable_.bell()->ring();
}

bool Cq::may_sleep() {
  waitable_.listen();
  const uint64_t signals = signals_;
  return signals_seen_.exchange(signals) == signals && completions_.empty();
}

const char* Cq::describe_error(int device_error, const void* /*data*/, char* buffer,
                               size_t size) const {
  return copy_text(device_error != 0 ? domain_->describe_device_error(device_error)
                                     : "not an error of the device",
                   buffer, size);
}

}  // namespace weft
