#include "softverbs/memory.hpp"

#include "softverbs/cable.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/quirks.hpp"
#include "util/per_process.hpp"

namespace weft::softverbs {
namespace {

void check_access(uint32_t access) {
  constexpr uint32_t kWrites = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr uint32_t kKnown = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | kWrites |
                              IBV_ACCESS_MW_BIND | IBV_ACCESS_OPTIONAL_RANGE;
  if ((access & ~kKnown) != 0) throw_errno(EOPNOTSUPP, "access flags");
  if ((access & kWrites) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    throw_errno(EINVAL, "remote write without local write");
  }
}

// A NIC's driver would fail to pin a range with a hole. An asynchronous msync only checks for one.
void check_mapped(const void* address, size_t size) {
  if (size == 0) throw_errno(EINVAL, "an empty region");
  const size_t offset = reinterpret_cast<uintptr_t>(address) % getpagesize();
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) - offset);
  if (size > PTRDIFF_MAX || msync(page, offset + size, MS_ASYNC) != 0) {
    throw_errno(EFAULT, "an unmapped region");
  }
}

// Nor can it pin read-only pages for writing. Asking about a page brings it into memory, so only
// the first and last are tried. Kernels before 5.14 cannot tell.
void check_writable(const void* address, size_t size) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE
  const auto start = reinterpret_cast<uintptr_t>(address);
  for (const uintptr_t byte : {start, start + size - 1}) {
    void* page = reinterpret_cast<void*>(byte - byte % getpagesize());
    if (madvise(page, 1, kPopulateWrite) != 0 && madvise(page, 0, kPopulateWrite) == 0) {
      throw_errno(EFAULT, "write access to a read-only region");
    }
  }
}

}  // namespace

Pd::Pd(ibv_context* of) : ibv_pd{.context = of}, device_(per_process<Device>()) {
  count_call(Call::kAllocPd);
  const std::lock_guard guard(device_->mutex());
  handle = device_->next_pd_number();
}

Pd::Pd(const ibv_parent_domain_init_attr& attr)
    : ibv_pd{},
      device_(per_process<Device>()),
      original_(static_cast<Pd*>(attr.pd)),
      thread_domain_(static_cast<Td*>(attr.td)) {
  if (attr.pd == nullptr) throw_errno(EINVAL, "a parent domain without a PD");
  if (attr.comp_mask != 0) throw_errno(EOPNOTSUPP, "allocators");
  context = attr.pd->context;
  handle = attr.pd->handle;
}

Mr::Mr(Pd& domain, void* address, size_t size, uint64_t iova, uint32_t access)
    : ibv_mr{.context = domain.context, .pd = &domain, .addr = address, .length = size},
      pd_use_(&domain),
      device_(domain.device()),
      locked_(std::in_place, address, size) {
  admit(iova, access);
  check_mapped(address, size);
  if ((access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0) check_writable(address, size);
  grant(address, iova, access);
}

// As in libibverbs, its `addr` is the offset.
Mr::Mr(Pd& domain, const DmabufRange& range, uint64_t iova, uint32_t access)
    : ibv_mr{.context = domain.context,
             .pd = &domain,
             .addr = reinterpret_cast<void*>(range.offset),
             .length = range.length},
      pd_use_(&domain),
      device_(domain.device()) {
  if (!profile().dmabufs) throw_errno(EOPNOTSUPP, "dmabufs");
  if ((access & IBV_ACCESS_MW_BIND) != 0) throw_errno(EINVAL, "windows on a dmabuf");
  admit(iova, access);
  grant(dmabuf_.emplace(range, (access & IBV_ACCESS_LOCAL_WRITE) != 0).data(), iova, access);
}

void Mr::admit(uint64_t iova, uint32_t access) const {
  count_call(Call::kRegMr);
  if (condition_of(context) == Condition::kGone) throw_errno(EIO, "the device is gone");
  check_access(access);
  if ((iova - reinterpret_cast<uintptr_t>(addr)) % getpagesize() != 0)
    throw_errno(EINVAL, "an iova at another place in its page");
}

void Mr::grant(const void* memory, uint64_t iova, uint32_t access) {
  pay_for_registering(length);
  const std::lock_guard guard(device_.mutex());
  handle = lkey = rkey = device_.grant_key(pd->handle, {memory, length, iova}, access);
}

Mr::~Mr() {
  pay_for_deregistering();
  const std::lock_guard guard(device_.mutex());
  device_.revoke_key(handle);
}

}  // namespace weft::softverbs
