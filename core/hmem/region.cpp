#include "core/hmem/region.hpp"

#include "core/log.hpp"

namespace weft::hmem {

// The addresses of a dmabuf's region need not be those of any allocation.
const Allocation* Region::allocation() {
  std::call_once(looked_up_, [this] {
    Runtime* runtime = origin_.allocation ? nullptr : runtime_for(origin_.iface);
    if (runtime != nullptr) origin_.allocation = runtime->find(origin_.range.iov_base);
  });
  return origin_.allocation ? &*origin_.allocation : nullptr;
}

void Region::copy(Stage& stage, std::byte* host, const iovec& part, Way way, Means means) {
  const bool nic_first = means == Means::kAny && prefers_nic(part.iov_len);
  if (nic_first && copy_by_nic(host, part, way, false)) return;
  if (means == Means::kNic || allocation() == nullptr) {
    if (means != Means::kRuntime && copy_by_nic(host, part, way, true)) return;
    Log().fail(Status::kIo, "the NIC could not copy %zu bytes of device memory", part.iov_len);
  }
  way == Way::kToHost ? stage.start_copy(allocation()->gpu, host, part.iov_base, part.iov_len)
                      : stage.start_copy(allocation()->gpu, part.iov_base, host, part.iov_len);
}

std::optional<Share> Region::share(const iovec& part) {
  const Allocation* whole = allocation();
  if (whole == nullptr || whole->is_managed || !covers(whole->range, part)) return std::nullopt;
  std::call_once(exported_, [&] { handle_ = whole->gpu.runtime->export_handle(*whole); });
  if (!handle_) return std::nullopt;
  const auto offset =
      static_cast<std::byte*>(part.iov_base) - static_cast<std::byte*>(whole->range.iov_base);
  return Share{iface(), whole->id, whole->range.iov_len, static_cast<uint64_t>(offset), *handle_};
}

}  // namespace weft::hmem
