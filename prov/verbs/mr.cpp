#include "prov/verbs/mr.hpp"

namespace weft::verbs {
namespace {

constexpr uint64_t kRemoteAccess = FI_REMOTE_READ | FI_REMOTE_WRITE;

// No access flags at all means local use.
int device_access(const Device& device, uint64_t access) noexcept {
  int rights = 0;
  if (access == 0 || (access & FI_RECV) != 0) rights |= IBV_ACCESS_LOCAL_WRITE;
  if ((access & FI_READ) != 0) rights |= device.read_target_access();
  if ((access & FI_REMOTE_READ) != 0) rights |= IBV_ACCESS_REMOTE_READ;
  if ((access & FI_REMOTE_WRITE) != 0) rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
  return rights;
}

void check(const fi_mr_attr& attr, uint32_t api_version) {
  if (attr.iov_count > 1) Log().fail(Status::kInvalid, "a region has one buffer at most");
  if (attr.offset != 0) Log().fail(Status::kInvalid, "a region's offset must be 0");
  if ((attr.access & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | kRemoteAccess)) != 0) {
    Log().fail(Status::kInvalid, "unknown access flags in %#" PRIx64, attr.access);
  }
  if (api_version >= FI_VERSION(1, 5) && attr.auth_key_size != 0) {
    Log().fail(Status::kInvalid, "authorization keys are not supported");
  }
}

void register_attr(Domain& domain, const fi_mr_attr* attr, uint64_t flags, fid_mr** mr) {
  open_object<Mr>(mr, domain, required(attr, "attr"), flags);
}

void register_iov(Domain& domain, const iovec* iov, size_t count, uint64_t access, uint64_t offset,
                  uint64_t key, uint64_t flags, fid_mr** mr, void* context) {
  const fi_mr_attr attr{.mr_iov = iov,
                        .iov_count = count,
                        .access = access,
                        .offset = offset,
                        .requested_key = key,
                        .context = context};
  register_attr(domain, &attr, flags, mr);
}

void register_buffer(Domain& domain, const void* buffer, size_t size, uint64_t access,
                     uint64_t offset, uint64_t key, uint64_t flags, fid_mr** mr, void* context) {
  const iovec iov = make_iov(buffer, size);
  register_iov(domain, &iov, 1, access, offset, key, flags, mr, context);
}

}  // namespace

constinit fi_ops_mr mr_ops{sizeof(fi_ops_mr), op<&register_buffer>, op<&register_iov>,
                           op<&register_attr>};

// A domain without provider keys has no RMA, so there a region is never exposed.
Mr::Mr(Domain& domain, const fi_mr_attr& attr, uint64_t flags)
    : Object(FI_CLASS_MR, fid_ops<Mr>, attr.context), domain_(&domain) {
  constexpr uint64_t kUtilityHints = uint64_t{0xF} << 60;  // ofi_rxm passes some down
  allow_flags(flags, kUtilityHints);
  check(attr, domain.fabric().api_version);
  mem_desc = this;
  const bool exposed = domain.uses_provider_keys();
  key = exposed ? 0 : attr.requested_key;
  const iovec iov = attr.iov_count != 0 ? required(attr.mr_iov, "mr_iov") : iovec{};
  if (iov.iov_len == 0) return;  // devices refuse these, and nothing can touch one

  const uint64_t access = exposed ? attr.access : attr.access & ~kRemoteAccess;
  for (size_t i = 0; i < domain.rails().size(); ++i) {
    const Protection& rail = domain.rails()[i];
    regions_[i] =
        rail.register_memory(iov.iov_base, iov.iov_len, device_access(rail.device, access));
    if (exposed) key |= uint64_t{regions_[i]->rkey} << (32 * i);
  }
  local_key_ = regions_[0]->lkey;
}

}  // namespace weft::verbs
