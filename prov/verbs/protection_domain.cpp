#include "prov/verbs/protection_domain.hpp"

#include <sys/resource.h>

#include "core/log.hpp"
#include "prov/verbs/memory/registration_cost.hpp"
#include "util/per_process.hpp"

namespace weft::verbs {
namespace {

constexpr int kRemoteWrites = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

}  // namespace

ProtectionDomain::ProtectionDomain(const Device& on, const Settings& settings)
    : device(on),
      pd(on.alloc_pd()),
      relaxed_(settings.relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0),
      pipeline_size_(settings.pipeline_size),
      cache_(per_process<RegistrationCache>()),
      partitions_(std::make_unique<decltype(partitions_)::element_type>()) {
  cache_->set_bounds(settings.cache_entries, size_t{settings.cache_megabytes} << 20);
  for (size_t i = 0; i < kCachedRights.size(); ++i) {
    CachePartition& partition = (*partitions_)[i];
    partition.device = &device;
    partition.pd = pd.get();
    partition.access = kCachedRights[i] | relaxed_ | device.paging_access();
  }
  if (!device.iwarp) return;
  scratch_ = std::make_unique<ScratchPage>([this](void* page, size_t size) {
    return register_memory(page, size, device.read_target_access() | IBV_ACCESS_REMOTE_READ);
  });
}

ProtectionDomain::~ProtectionDomain() {
  for (CachePartition& partition : *partitions_) cache_->clear(partition);
}

// Peers' writes keep their order. Everywhere else only a completion says that data has arrived.
Handle<ibv_mr> ProtectionDomain::try_register(const void* address, size_t size,
                                              int access) const noexcept {
  const int rights = access | ((access & kRemoteWrites) == 0 ? relaxed_ : 0);
  return {cache_->register_memory(device, pd.get(), Range::of(address, size), rights),
          {device.api.dereg_mr}};
}

Handle<ibv_mr> ProtectionDomain::register_memory(const void* address, size_t size,
                                                 int access) const {
  Handle<ibv_mr> region = try_register(address, size, access);
  if (!region) fail_to_register(size);
  return region;
}

Pin ProtectionDomain::cached(const iovec& buffer, int access, OnMiss on_miss) const {
  const auto* rights = std::ranges::find(kCachedRights, access);
  if (rights == kCachedRights.end()) return {};
  return {*cache_, cache_->pin((*partitions_)[rights - kCachedRights.begin()],
                               Range::of(buffer.iov_base, buffer.iov_len), on_miss)};
}

bool ProtectionDomain::always_caches(int access) const noexcept {
  return device.paging != Paging::kPinned && std::ranges::count(kCachedRights, access) != 0;
}

bool ProtectionDomain::prefers_copy(Iovs buffers) const noexcept {
  return total_size(buffers) / std::max<size_t>(buffers.size(), 1) <=
         (pipeline_size_ != 0 ? pipeline_size_ : break_even_size(device, pd.get()));
}

Pin ProtectionDomain::try_pin(const iovec& buffer, int access) const {
  Pin pin = (access & IBV_ACCESS_REMOTE_READ) == 0 ? cached(buffer, access) : Pin();
  return pin ? std::move(pin) : Pin(try_register(buffer.iov_base, buffer.iov_len, access));
}

Pin ProtectionDomain::pin(const iovec& buffer, int access) const {
  Pin pin = try_pin(buffer, access);
  if (!pin) fail_to_register(buffer.iov_len);
  return pin;
}

void ProtectionDomain::fail_to_register(size_t size) const {
  const Status status = from_errno(errno);
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (status != Status::kNoMemory) {
    Log().fail(status, "cannot register %zu bytes on %s: %s", size, device.name.c_str(),
               describe(status));
  }
  const std::string most =
      limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur >> 10) + " KiB";
  Log().fail(
      status,
      "cannot register %zu bytes on %s: out of memory, or of locked memory, whose limit is %s. "
      "Raise it with ulimit -l, or with memlock in /etc/security/limits.conf",
      size, device.name.c_str(), most.c_str());
}

}  // namespace weft::verbs
