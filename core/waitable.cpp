#include "core/waitable.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "core/object.hpp"

namespace weft {

Waitable::Waitable(LockKind lock, fi_wait_obj kind)
    : lock_(lock), kind_(kind == FI_WAIT_UNSPEC ? FI_WAIT_FD : kind) {
  if (kind_ == FI_WAIT_NONE) return;
  if (kind_ != FI_WAIT_FD && kind_ != FI_WAIT_YIELD) {
    Log().fail(Status::kNotImplemented, "wait object %d is not supported", static_cast<int>(kind));
  }
  epoll_ = Fd::close_on_fork([] { return epoll_create1(EPOLL_CLOEXEC); }, "epoll_create1");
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

void Waitable::add(ProgressSource& source) {
  const std::lock_guard guard(lock_);
  const auto added = std::ranges::find(sources_, &source, &Added::source);
  if (added != sources_.end()) return static_cast<void>(++added->times);
  watch(source.descriptors());
  sources_.push_back({&source, 1});
}

void Waitable::remove(ProgressSource& source) noexcept {
  const std::lock_guard guard(lock_);
  const auto added = std::ranges::find(sources_, &source, &Added::source);
  if (added == sources_.end() || --added->times != 0) return;
  sources_.erase(added);
  unwatch(source.descriptors());
}

void Waitable::arm() {
  const std::lock_guard guard(lock_);
  for (const Added& added : sources_) added.source->arm();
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

}  // namespace weft
