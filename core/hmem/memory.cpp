#include "core/hmem/memory.hpp"

#include <fcntl.h>

#include "core/log.hpp"

namespace weft::hmem {
namespace {

// GPUs map their memory for a NIC in units of this.
constexpr size_t kGpuPage = 64 << 10;

std::optional<Allocation> ask(std::initializer_list<Runtime*> runtimes, const void* address) {
  for (Runtime* runtime : runtimes) {
    if (const auto found = runtime != nullptr ? runtime->find(address) : std::nullopt) return found;
  }
  return std::nullopt;
}

// A buffer may go on into further allocations, where the application has mapped them side by side.
void require_whole(const iovec& buffer, const Allocation& first) {
  for (iovec rest = buffer, range = first.range; !covers(range, rest);) {
    std::byte* const end = static_cast<std::byte*>(range.iov_base) + range.iov_len;
    rest = {end, rest.iov_len - (end - static_cast<std::byte*>(rest.iov_base))};
    const std::optional<Allocation> next = first.gpu.runtime->find(end);
    if (!next || next->gpu != first.gpu || next->range.iov_base != end) {
      Log().fail(Status::kFault, "%zu bytes of device memory at %p go %zu beyond its allocation",
                 buffer.iov_len, buffer.iov_base, rest.iov_len);
    }
    range = next->range;
  }
}

iovec common_part(const iovec& a, const iovec& b) noexcept {
  const auto start = [](const iovec& range) { return static_cast<std::byte*>(range.iov_base); };
  std::byte* const first = std::max(start(a), start(b));
  return {first, static_cast<size_t>(std::min(start(a) + a.iov_len, start(b) + b.iov_len) - first)};
}

}  // namespace

std::shared_ptr<Region> Memory::find(const iovec& buffer, const void* descriptor) {
  if (descriptor != nullptr && !ignores_descriptors()) {
    std::shared_ptr<Region> region = region_of(descriptor);
    if (region && !covers(region->range(), buffer)) {
      Log().fail(Status::kFault, "%zu bytes at %p are not within their descriptor's device memory",
                 buffer.iov_len, buffer.iov_base);
    }
    return region;
  }
  if (needs_descriptors()) return nullptr;
  const std::optional<Allocation> first = ask({cuda_runtime(), rocr_runtime()}, buffer.iov_base);
  return first ? find_unregistered(buffer, *first) : nullptr;
}

// The allocation's id tells a buffer from an earlier one at its address. One that is mapped in
// pieces has several, and is not kept.
std::shared_ptr<Region> Memory::find_unregistered(const iovec& buffer, const Allocation& first) {
  constexpr size_t kLeastPiece = 2 << 20;
  require_whole(buffer, first);
  Runtime& runtime = *first.gpu.runtime;
  const auto is_in_first = [&](const std::byte* byte) {
    const std::optional<Allocation> other = runtime.find(byte);
    return other && other->id == first.id;
  };
  if (!covers(first.range, buffer) ||
      (rounded_out(buffer, kLeastPiece).iov_len > kLeastPiece &&
       !is_in_first(static_cast<std::byte*>(buffer.iov_base) + buffer.iov_len - 1))) {
    return make_region({buffer, runtime.iface(), first});
  }
  const iovec range = common_part(rounded_out(buffer, kGpuPage), first.range);
  std::shared_ptr<Region> region = unregistered_.find(range.iov_base, [&](Region& known) {
    const Allocation& then = *known.allocation();
    return then.gpu == first.gpu && then.id == first.id && covers(known.range(), buffer);
  });
  if (region) return region;
  region = make_region({range, runtime.iface(), first});
  unregistered_.add(range.iov_base, region);
  start_sweeping();
  return region;
}

// MPICH gives AMD's memory as the system's.
std::shared_ptr<Region> Memory::add(const iovec& buffer, fi_hmem_iface iface, uint64_t flags) {
  if ((flags & FI_HMEM_HOST_ALLOC) != 0) return nullptr;
  const bool is_named = iface != FI_HMEM_SYSTEM;
  if (is_named && runtime_for(iface) == nullptr) {
    const char* cause = iface == FI_HMEM_CUDA   ? "libcuda.so.1 cannot be loaded"
                        : iface == FI_HMEM_ROCR ? "libhsa-runtime64.so.1 cannot be loaded"
                                                : "this vendor's needs FI_MR_DMABUF";
    Log().fail(Status::kNotImplemented, "cannot register device memory: %s", cause);
  }
  const std::optional<Allocation> first =
      is_named
          ? runtime_for(iface)->find(buffer.iov_base)
          : ask({needs_descriptors() ? nullptr : cuda_runtime(), rocr_runtime()}, buffer.iov_base);
  if (is_named && (flags & FI_HMEM_DEVICE_ONLY) != 0 && (!first || first->is_managed)) {
    Log().fail(first ? Status::kInvalid : Status::kFault,
               "FI_HMEM_DEVICE_ONLY is set, and %p is %s", buffer.iov_base,
               first ? "managed memory" : "in no allocation of the device's");
  }
  if (!first) return nullptr;
  require_whole(buffer, *first);
  return make_region({buffer, first->gpu.runtime->iface(), first, {}, true});
}

// The application may close its descriptor at once.
std::shared_ptr<Region> Memory::add(const iovec& buffer, fi_hmem_iface iface, int dmabuf,
                                    uint64_t offset) {
  Fd file = Fd::close_on_fork([&] { return fcntl(dmabuf, F_DUPFD_CLOEXEC, 0); },
                              "the descriptor of a dmabuf");
  std::shared_ptr<Region> region =
      make_region({buffer, iface, std::nullopt, {std::move(file), offset}, true});
  if (!region->is_reached_by_nic() && region->allocation() == nullptr)
    Log().fail(Status::kNotSupported, "neither the NIC nor a runtime can reach this dmabuf");
  return region;
}

Memory::Import::~Import() {
  static_cast<void>(attempt([this] { gpu.runtime->close_handle(gpu, start); }));
}

// While a freed allocation is mapped here, one that has taken its place cannot be.
auto Memory::open_import(const Gpu& gpu, const Share& share) -> std::shared_ptr<Import> {
  const std::pair key(gpu.number, share.handle);
  const auto fits = [&](const Import& one) {
    return one.gpu == gpu && one.allocation_id == share.allocation_id;
  };
  if (auto known = imports_.find(key, fits)) return known;
  imports_.erase(key);
  const auto open = [&] {
    return gpu.runtime->open_handle(gpu, share.handle, share.allocation_size);
  };
  void* start = open();
  if (start == nullptr) imports_.sweep({}), start = open();
  if (start == nullptr) return nullptr;
  auto opened = std::make_shared<Import>(gpu, start);
  opened->allocation_id = share.allocation_id;
  const std::optional<Allocation> mapped = gpu.runtime->find(start);
  if (mapped && mapped->range.iov_base == start) opened->size = mapped->range.iov_len;
  imports_.add(key, opened);
  start_sweeping();
  return opened;
}

bool Memory::copy_shared(Region& region, const iovec& part, const Share& share) {
  const Allocation* own = region.allocation();
  if (own == nullptr || share.iface != region.iface()) return false;
  const std::shared_ptr<Import> theirs = open_import(own->gpu, share);
  if (!theirs || share.offset > theirs->size || part.iov_len > theirs->size - share.offset)
    return false;
  const Stages::Lease stage = stages_.take();
  stage->start_copy(own->gpu, part.iov_base, static_cast<std::byte*>(theirs->start) + share.offset,
                    part.iov_len);
  stage->wait();
  return true;
}

bool Memory::sweep(std::chrono::seconds idle) noexcept {
  bool more = true;
  static_cast<void>(attempt([&] {
    const bool has_regions = unregistered_.sweep(idle);
    more = imports_.sweep(idle) || has_regions;
  }));
  return more;
}

}  // namespace weft::hmem
