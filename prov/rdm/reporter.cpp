#include "prov/rdm/reporter.hpp"

#include "prov/rdm/multi_receive.hpp"

namespace weft::rdm {
namespace {

// An entry says that the data is visible on the device. A failure there is the cause of any other.
[[gnu::noinline]] void end_on_device(Context& operation) noexcept {
  const std::unique_ptr<hmem::Buffers> device = std::move(operation.device);
  if (operation.status == Status::kOk && (operation.flags & FI_RECV) != 0)
    device->make_visible(operation.iovs(), std::min(operation.received, operation.capacity));
  if (operation.status == Status::kOk && (operation.flags & FI_READ) != 0)
    device->make_visible(operation.results(), operation.access->size);
  if (device->status() != Status::kOk) operation.status = device->status();
}

}  // namespace

void Reporter::report_receives_to(const Sinks& sinks, uint64_t forced) noexcept {
  rx_ = sinks;
  forced_on_receives_ = forced;
  simple_receives_ = forced == 0 && !names_sources_ && sinks.queue != nullptr;
}

// The link lets go of the buffers first, since the application may free them on seeing the entry.
void Reporter::finish(Held& held, Context& operation) noexcept {
  operation.attachment.reset();
  if (operation.device) end_on_device(operation);
  if (operation.kind != OpKind::kReceive) {
    tx_.report(operation);
    return held.free_context(operation);
  }
  operation.flags |= forced_on_receives_;
  const Detail detail = operation.status == Status::kOk
                            ? describe_source(static_cast<const Source*>(operation.source))
                            : Detail();
  if (operation.whole != nullptr) return finish_part(held, operation, detail);
  rx_.report(operation, detail);
  held.free_context(operation);
}

// The buffer's release rides on the last part's entry, if that is an ordinary one.
void Reporter::finish_part(Held& held, Context& part, Detail detail) noexcept {
  Context& buffer = *std::exchange(part.whole, nullptr);
  MultiReceive(buffer).end_part();
  const bool rides = MultiReceive(buffer).can_be_released() && buffer.status == Status::kOk &&
                     part.succeeded() && (part.flags & FI_COMPLETION) != 0 &&
                     detail.unknown_source == nullptr;
  if (rides) part.flags |= FI_MULTI_RECV;
  detail.buffer = part.iov[0].iov_base;
  rx_.report(part, detail);
  held.free_context(part);
  rides ? held.free_context(buffer) : release(held, buffer);
}

void Reporter::release(Held& held, Context& buffer) noexcept {
  if (!MultiReceive(buffer).can_be_released()) return;
  MultiReceive(buffer).describe_release();
  rx_.report(buffer);
  held.free_context(buffer);
}

void Reporter::report_remote(const Source& source, uint64_t flags, size_t size, uint64_t data,
                             Status status) noexcept {
  const bool has_entry = (flags & FI_REMOTE_CQ_DATA) != 0;
  if (!has_entry && !rx_.counting) return;
  Context event{};
  event.flags = flags | (has_entry ? FI_COMPLETION : 0);
  event.capacity = event.received = size;
  event.data = data;
  event.status = status;
  counters.errors += status != Status::kOk ? 1 : 0;
  rx_.report(event, has_entry ? describe_source(&source) : Detail());
}

void Reporter::report_loss(uint64_t flags, Status status) noexcept {
  ++counters.errors;
  Context event{};
  event.flags = flags;
  event.status = status;
  ((flags & FI_RECV) != 0 ? rx_ : tx_).report(event);
}

Detail Reporter::describe_source(const Source* source) const noexcept {
  if (!names_sources_) return {};
  const std::optional<fi_addr_t> name = source->name_in(*av_);
  return {.source = name.value_or(FI_ADDR_NOTAVAIL),
          .unknown_source = !name && reports_unknown_sources_ ? &source->address() : nullptr};
}

}  // namespace weft::rdm
