#include "core/completions.hpp"

#include <cstddef>
#include <mutex>

#include "core/log.hpp"

namespace weft {
namespace {

constexpr size_t kLargestInitialSize = 256;
constexpr int kHasUnknownSource = -1;  // stored in place of the device error

fi_cq_format checked(fi_cq_format format) {
  if (format > FI_CQ_FORMAT_TAGGED) {
    Log().fail(Status::kInvalid, "unknown CQ format %d", static_cast<int>(format));
  }
  return format;
}

}  // namespace

Completions::Completions(fi_cq_format format, size_t size, LockKind lock, Bell* bell)
    : lock_(lock),
      format_(checked(format)),
      bell_(bell),
      entries_(std::min(size, kLargestInitialSize)) {}

// A peek or a discard reports the length of a message without receiving it.
void Completions::report_unusual(const Context& context, const Detail& detail) noexcept {
  Completion completion{entry_of(context, detail), 0, context.status, detail.device_error};
  if (context.status != Status::kOk) {
    completion.entry.len = 0;
  } else if (!context.succeeded() && (context.flags & (FI_PEEK | FI_DISCARD)) == 0) {
    completion.entry.len = context.capacity;
    completion.source_or_overflow = context.received - context.capacity;
    completion.status = Status::kTruncated;
  } else if (detail.unknown_source != nullptr) {
    return write_unknown_source(completion, *detail.unknown_source);
  } else {
    if ((context.flags & FI_COMPLETION) == 0) return;
    completion.source_or_overflow = detail.source;
  }
  write(completion);
}

void Completions::write_unknown_source(Completion completion,
                                       const Address& unknown_source) noexcept {
  const std::lock_guard guard(lock_);
  completion.status = Status::kAddressNotAvailable;
  if ((!entries_.full() || grow()) &&
      attempt([&] { unknown_sources_.push_back(unknown_source); }) == Status::kOk) {
    completion.device_error = kHasUnknownSource;
  }
  push(completion);
}

bool Completions::empty() noexcept {
  const std::lock_guard guard(lock_);
  return entries_.empty() && !overrun_;
}

bool Completions::grow() noexcept {
  if (attempt([this] { entries_.grow(); }) == Status::kOk) return true;
  overrun_ = true;
  return false;
}

ssize_t Completions::take_any(void* buffer, size_t count, fi_addr_t* sources) noexcept {
  for (size_t i = 0; sources != nullptr && i < std::min(count, entries_.size()); ++i) {
    if (entries_[i].status != Status::kOk) break;
    sources[i] = entries_[i].source_or_overflow;
  }
  switch (format_) {
    case FI_CQ_FORMAT_TAGGED: return take<fi_cq_tagged_entry>(buffer, count);
    case FI_CQ_FORMAT_DATA: return take<fi_cq_data_entry>(buffer, count);
    case FI_CQ_FORMAT_MSG: return take<fi_cq_msg_entry>(buffer, count);
    default: return take<fi_cq_entry>(buffer, count);
  }
}

// The data is copied to the caller's buffer if there is one, and otherwise lent.
void Completions::give_error_data(fi_cq_err_entry& error, Bytes data) noexcept {
  if (error.err_data_size != 0 && error.err_data != nullptr) {
    error.err_data_size = std::min(error.err_data_size, data.size());
    return copy_bytes(error.err_data, data.data(), error.err_data_size);
  }
  error.err_data = const_cast<std::byte*>(data.data());
  error.err_data_size = data.size();
}

// The caller's structure is as long as its API version made it, whatever our headers say.
ssize_t Completions::read_error(fi_cq_err_entry& error, uint32_t api_version) noexcept {
  const std::lock_guard guard(lock_);
  if (entries_.empty() || entries_.front().status == Status::kOk) return -FI_EAGAIN;
  const Completion& completion = entries_.front();
  std::memcpy(&error, &completion.entry, sizeof completion.entry);
  error.olen = completion.source_or_overflow;
  error.err = to_errno(completion.status);
  const bool unknown_source = completion.device_error == kHasUnknownSource;
  error.prov_errno = unknown_source ? 0 : completion.device_error;
  if (unknown_source) {
    lent_ = unknown_sources_.front();
    unknown_sources_.pop_front();
  }
  give_error_data(error, unknown_source ? lent_.bytes() : Bytes());
  if (api_version >= FI_VERSION(1, 20)) {
    constexpr size_t kSourceOffset = offsetof(fi_cq_err_entry, err_data_size) + sizeof(size_t);
    constexpr fi_addr_t kUnknown = FI_ADDR_NOTAVAIL;
    std::memcpy(reinterpret_cast<std::byte*>(&error) + kSourceOffset, &kUnknown, sizeof kUnknown);
  }
  entries_.pop();
  return 1;
}

}  // namespace weft
