#include "core/eq.hpp"

#include <poll.h>

#include "util/deadline.hpp"

namespace weft {
namespace {

constinit fi_ops_eq eq_ops = [] {
  auto ops = unsupported_ops<fi_ops_eq>();
  ops.read = op<&Eq::read>;
  ops.readerr = op<&Eq::read_error>;
  ops.write = op<&Eq::write>;
  ops.sread = op<&Eq::read_blocking>;
  ops.strerror = op<&Eq::describe_error>;
  return ops;
}();

}  // namespace

Eq::Eq(Users& fabric, const fi_eq_attr& attr, void* context)
    : Object(FI_CLASS_EQ, fid_ops<Eq>, context),
      fabric_(&fabric),
      wait_(attr.wait_obj == FI_WAIT_UNSPEC ? FI_WAIT_FD : attr.wait_obj),
      writable_((attr.flags & FI_WRITE) != 0) {
  ops = &eq_ops;
  allow_flags(attr.flags, FI_WRITE | FI_AFFINITY);
  if (wait_ != FI_WAIT_NONE && wait_ != FI_WAIT_FD && wait_ != FI_WAIT_YIELD) {
    Log().fail(Status::kNotImplemented, "an EQ cannot use wait object %d", static_cast<int>(wait_));
  }
}

void Eq::push(Event event) {
  const std::lock_guard guard(mutex_);
  events_.push_back(std::move(event));
  if (events_.size() == 1) ready_.raise();
}

void Eq::pop() noexcept {
  events_.pop_front();
  if (events_.empty()) ready_.clear();
}

void Eq::push_connection_event(uint32_t type, struct fid& about, Bytes data, Info info) {
  push({type, &about, {data.begin(), data.end()}, std::move(info)});
}

void Eq::push_error(struct fid& about, Status status, int device_error, Bytes data) {
  push({0,
        &about,
        {data.begin(), data.end()},
        nullptr,
        status,
        device_error,
        {&about, about.context}});
}

void Eq::push_notice(struct fid& about, uint64_t data) {
  const fi_eq_entry entry{&about, about.context, data};
  push({FI_NOTIFY, &about, {bytes_of(entry).begin(), bytes_of(entry).end()}});
}

void Eq::push_join(struct fid& group) {
  const fi_eq_entry entry{&group, group.context, 0};
  push({FI_JOIN_COMPLETE, &group, {bytes_of(entry).begin(), bytes_of(entry).end()}});
}

void Eq::push_outcome(uint32_t type, const fi_eq_entry& entry, Status status) {
  const Bytes data = status == Status::kOk ? bytes_of(entry) : Bytes();
  push({.type = type, .data = {data.begin(), data.end()}, .status = status, .subject = entry});
}

std::vector<Info> Eq::withdraw(const struct fid& about) {
  const std::lock_guard guard(mutex_);
  std::vector<Info> infos;
  for (Event& event : events_) {
    if (event.about == &about && event.info) infos.push_back(std::move(event.info));
  }
  std::erase_if(events_, [&](const Event& event) { return event.about == &about; });
  if (events_.empty()) ready_.clear();
  return infos;
}

bool Eq::empty() {
  const std::lock_guard guard(mutex_);
  return events_.empty();
}

// Connection data is cut to the room that the reader has. Anything else must fit whole.
ssize_t Eq::read(uint32_t* type, void* buffer, size_t size, uint64_t flags) {
  allow_flags(flags, FI_PEEK);
  const std::lock_guard guard(mutex_);
  if (events_.empty()) return -FI_EAGAIN;
  Event& event = events_.front();
  if (event.status != Status::kOk) return -FI_EAVAIL;
  const bool of_connection =
      event.about != nullptr && event.type != FI_NOTIFY && event.type != FI_JOIN_COMPLETE;
  const size_t header = of_connection ? sizeof(fi_eq_cm_entry) : 0;
  const size_t needed = of_connection ? header : event.data.size();
  if (size < needed) {
    Log().fail(Status::kTooSmall, "an event needs %zu bytes, and the buffer has %zu", needed, size);
  }
  auto* out = &required(static_cast<std::byte*>(buffer), "buf");
  required(type, "event") = event.type;
  const std::array<void*, 2> entry{event.about, event.info.get()};
  static_assert(sizeof entry == sizeof(fi_eq_cm_entry));
  const size_t data_size = std::min(event.data.size(), size - header);
  copy_bytes(out, entry.data(), header);
  copy_bytes(out + header, event.data.data(), data_size);
  if ((flags & FI_PEEK) == 0) {
    static_cast<void>(event.info.release());
    pop();
  }
  return static_cast<ssize_t>(header + data_size);
}

ssize_t Eq::read_blocking(uint32_t* type, void* buffer, size_t size, int timeout, uint64_t flags) {
  if (wait_ == FI_WAIT_NONE) Log().fail(Status::kInvalid, "the EQ has no wait object");
  const Deadline deadline = Deadline::from_timeout(timeout);
  for (;;) {
    const ssize_t result = read(type, buffer, size, flags);
    if (result != -FI_EAGAIN || deadline.passed()) return result;
    pollfd ready{.fd = ready_.fd(), .events = POLLIN};
    if (poll(&ready, 1, deadline.remaining_milliseconds()) < 0) return -FI_EAGAIN;
  }
}

ssize_t Eq::read_error(fi_eq_err_entry* error, uint64_t flags) {
  allow_flags(flags, FI_PEEK);
  required(error, "buf");
  const std::lock_guard guard(mutex_);
  if (events_.empty() || events_.front().status == Status::kOk) return -FI_EAGAIN;
  const Event& event = events_.front();
  if (error->err_data_size != 0 && error->err_data != nullptr) {
    error->err_data_size = std::min(error->err_data_size, event.data.size());
    copy_bytes(error->err_data, event.data.data(), error->err_data_size);
  } else {
    lent_error_data_ = event.data;
    error->err_data = event.data.empty() ? nullptr : lent_error_data_.data();
    error->err_data_size = event.data.size();
  }
  error->fid = event.subject.fid;
  error->context = event.subject.context;
  error->data = event.subject.data;
  error->err = to_errno(event.status);
  error->prov_errno = event.device_error;
  if ((flags & FI_PEEK) == 0) pop();
  return sizeof *error;
}

ssize_t Eq::write(uint32_t type, const void* buffer, size_t size, uint64_t flags) {
  allow_flags(flags, 0);
  if (!writable_) Log().fail(Status::kInvalid, "the EQ was opened without FI_WRITE");
  const auto* data = &required(static_cast<const std::byte*>(buffer), "buf");
  push({.type = type, .data = {data, data + size}});
  return static_cast<ssize_t>(size);
}

// The connection manager's status is a negative errno, or the reason for a rejection.
const char* Eq::describe_error(int device_error, const void* /*data*/, char* buffer,
                               size_t size) const {
  return copy_text(device_error > 0 ? "the connection was rejected" : fi_strerror(-device_error),
                   buffer, size);
}

Status Eq::control(int command, void* argument) {
  if (command == FI_GETWAITOBJ) {
    required(static_cast<fi_wait_obj*>(argument), "arg") = wait_;
    return Status::kOk;
  }
  if (command != FI_GETWAIT) return Status::kNotImplemented;
  if (wait_ != FI_WAIT_FD) return Log().refuse(Status::kNoData, "the EQ has no descriptor");
  required(static_cast<int*>(argument), "arg") = ready_.fd();
  return Status::kOk;
}

}  // namespace weft
