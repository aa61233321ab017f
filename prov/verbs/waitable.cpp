#include "prov/verbs/waitable.hpp"

#include <sys/epoll.h>

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs {

Waitable::Waitable(Domain& domain, fi_wait_obj kind)
    : lock_(domain.lock_kind()),
      domain_(&domain),
      kind_(kind == FI_WAIT_UNSPEC ? FI_WAIT_FD : kind) {
  if (kind_ == FI_WAIT_NONE) return;
  if (kind_ != FI_WAIT_FD && kind_ != FI_WAIT_YIELD) {
    Log().fail(Status::kNotImplemented, "wait object %d is not supported", static_cast<int>(kind));
  }
  epoll_ = Fd(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  watch(std::array{bell_.emplace().fd()});
}

void Waitable::watch(std::span<const int> descriptors) {
  if (!epoll_) return;
  for (const int descriptor : descriptors) {
    epoll_event event{.events = EPOLLIN};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0 && errno != EEXIST) {
      throw_errno(errno, "epoll_ctl");
    }
  }
  bell_->ring();  // a sleeper has not armed the newcomer
}

void Waitable::unwatch(std::span<const int> descriptors) noexcept {
  if (!epoll_) return;
  for (const int descriptor : descriptors)
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

void Waitable::add(rdm::Engine& engine) {
  const std::lock_guard guard(lock_);
  watch(engine.descriptors());
  (std::ranges::count(engines_, &engine) == 0 ? engines_ : repeats_).push_back(&engine);
}

void Waitable::remove(rdm::Engine& engine) noexcept {
  const std::lock_guard guard(lock_);
  if (const auto repeat = std::ranges::find(repeats_, &engine); repeat != repeats_.end()) {
    repeats_.erase(repeat);
  } else if (std::erase(engines_, &engine) != 0) {
    unwatch(engine.descriptors());
  }
}

void Waitable::add_domain_engine() {
  const std::lock_guard guard(lock_);
  if (has_domain_engine_) return;
  watch(domain_->engine().descriptors());
  has_domain_engine_ = true;
}

// If another thread is already driving the endpoints, waiting for it would gain nothing.
void Waitable::drive() {
  if (const std::unique_lock guard(lock_, std::try_to_lock); guard) {
    for (rdm::Engine* engine : engines_) engine->drive();
  }
  if (has_domain_engine_.load(std::memory_order_relaxed)) domain_->engine().drive();
}

void Waitable::arm() {
  const std::lock_guard guard(lock_);
  for (rdm::Engine* engine : engines_) engine->arm();
  if (has_domain_engine_) domain_->engine().arm();
}

void Waitable::require_wait_object() const {
  if (!bell_) Log().fail(Status::kInvalid, "it was opened without a wait object");
}

void Waitable::listen() {
  require_wait_object();
  const Bell::Listener listener(*bell_);
  arm();
}

Status Waitable::control(int command, void* argument) const {
  if (command == FI_GETWAITOBJ) {
    required(static_cast<fi_wait_obj*>(argument), "arg") = kind_;
    return Status::kOk;
  }
  if (command != FI_GETWAIT) return Status::kNotImplemented;
  if (kind_ != FI_WAIT_FD) return Log().refuse(Status::kNoData, "its wait object is no descriptor");
  required(static_cast<int*>(argument), "arg") = epoll_.get();
  return Status::kOk;
}

}  // namespace weft::verbs
