#include "core/counter.hpp"

namespace weft {
namespace {

constinit Padded<fi_ops_cntr> counter_ops = fi_ops_cntr{.size = sizeof(fi_ops_cntr),
                                                        .read = op<&Counter::read>,
                                                        .readerr = op<&Counter::read_errors>,
                                                        .add = op<&Counter::add>,
                                                        .set = op<&Counter::set>,
                                                        .wait = op<&Counter::wait>,
                                                        .adderr = op<&Counter::add_errors>,
                                                        .seterr = op<&Counter::set_errors>};

uint64_t note(std::atomic<uint64_t>& seen, uint64_t value) noexcept {
  seen.store(value, std::memory_order_relaxed);
  return value;
}

}  // namespace

Counter::Counter(DomainBase& domain, const fi_cntr_attr& attr, void* context)
    : Object(FI_CLASS_CNTR, fid_ops<Counter>, context),
      domain_(&domain),
      waitable_(domain.lock_kind(), attr.wait_obj),
      values_(waitable_.bell()) {
  ops = &counter_ops;
  allow_flags(attr.flags, 0);
  if (attr.events != FI_CNTR_EVENTS_COMP)
    Log().fail(Status::kNotImplemented, "a counter counts only completions");
}

Counter::~Counter() { domain_->sources().remove_follower(waitable_); }

void Counter::poll_whole_domain() { domain_->sources().add_follower(waitable_); }

Status Counter::control(int command, void* argument) {
  if (command == FI_GETOPSFLAG) {
    required(static_cast<uint64_t*>(argument), "arg") = 0;
  } else if (command == FI_SETOPSFLAG) {
    allow_flags(required(static_cast<uint64_t*>(argument), "arg"), 0);
  } else {
    return waitable_.control(command, argument);
  }
  return Status::kOk;
}

uint64_t Counter::read() {
  waitable_.progress();
  return note(successes_seen_, values_.successes());
}

uint64_t Counter::read_errors() {
  waitable_.progress();
  return note(errors_seen_, values_.errors());
}

// Each change is reported once, or an application that never reads one value could never sleep.
bool Counter::may_sleep() {
  waitable_.listen();
  const uint64_t successes = values_.successes();
  const uint64_t errors = values_.errors();
  const bool same_successes = successes_seen_.exchange(successes) == successes;
  return errors_seen_.exchange(errors) == errors && same_successes;
}

// An error that came before the call also ends the wait, if the application has not seen it.
// fi_cntr(3) forbids waiting without a wait object, but libfabric's own tests do.
Status Counter::wait(uint64_t threshold, int timeout) {
  const uint64_t errors = errors_seen_;
  const Deadline deadline = Deadline::from_timeout(timeout);
  Status status = Status::kTimedOut;
  const auto ended = [&] {
    if (values_.successes() >= threshold) {
      status = Status::kOk;
    } else if (const uint64_t now = values_.errors(); now != errors) {
      errors_seen_ = now;
      status = Status::kErrorAvailable;
    }
    return status != Status::kTimedOut;
  };
  const auto due = [&] { return values_.successes() >= threshold || values_.errors() != errors; };
  while (!waitable_.wait(deadline, ended, due) && !deadline.passed()) {
  }
  return status;
}

}  // namespace weft
