#include "prov/verbs/mr.hpp"

namespace weft::verbs {
namespace {

constexpr uint64_t kRemoteAccess = FI_REMOTE_READ | FI_REMOTE_WRITE;

// No access flags at all means local use.
int device_access(const Device& device, uint64_t access, bool atomics) noexcept {
  int rights = 0;
  if (access == 0 || (access & FI_RECV) != 0) rights |= IBV_ACCESS_LOCAL_WRITE;
  if ((access & FI_READ) != 0) rights |= device.read_target_access();
  if ((access & FI_REMOTE_READ) != 0) rights |= IBV_ACCESS_REMOTE_READ;
  if ((access & FI_REMOTE_WRITE) != 0) rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
  if (atomics && (access & kRemoteAccess) == kRemoteAccess) rights |= IBV_ACCESS_REMOTE_ATOMIC;
  return rights;
}

void check(const fi_mr_attr& attr) {
  if (attr.iov_count > 1) Log().fail(Status::kInvalid, "a region has one buffer at most");
  if (attr.offset != 0) Log().fail(Status::kInvalid, "a region's offset must be 0");
  if ((attr.access & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | kRemoteAccess)) != 0) {
    Log().fail(Status::kInvalid, "unknown access flags in %#" PRIx64, attr.access);
  }
  if (attr.auth_key_size != 0) {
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

Mr::Mr(Domain& domain, const fi_mr_attr& attr, uint64_t flags)
    : Object(FI_CLASS_MR, fid_ops<Mr>, attr.context), domain_(&domain) {
  constexpr uint64_t kUtilityHints = uint64_t{0xF} << 60;  // ofi_rxm passes some down
  allow_flags(flags, kUtilityHints | FI_RMA_EVENT);
  check(attr);
  mem_desc = this;
  const bool ours = domain.uses_provider_keys();
  key = ours ? 0 : attr.requested_key;
  const iovec iov = attr.iov_count != 0 ? required(attr.mr_iov, "mr_iov") : iovec{};
  // Devices refuse empty regions, and nothing can touch one.
  if (iov.iov_len != 0 && (ours || domain.registers_locally())) {
    const uint64_t access = ours ? attr.access : attr.access & ~kRemoteAccess;
    const ProtectionDomain& protection = domain.protection();
    rights_ = device_access(protection.device, access, domain.has_device_atomics());
    region_ = protection.pin(iov, rights_);
    local_key_ = region_->lkey;
    if (ours) key = region_->rkey;
  }
  if ((attr.access & kRemoteAccess) == 0 || (ours && iov.iov_len == 0)) return;
  const uint64_t address = ours ? reinterpret_cast<uintptr_t>(iov.iov_base) : 0;
  const uint64_t rights = attr.access & kRemoteAccess;
  if (shm::KeyTable* table = domain.shared_keys()) {
    key = table->grant(region_->rkey, iov, rights);
    shared_ = {table, {key}};
  } else if (RegionKeys* keys = domain.region_keys()) {
    key |= keys->next_serial();
  }
  listed_ = domain.regions().add(
      key, {static_cast<std::byte*>(iov.iov_base), address, iov.iov_len, rights});
  if (!listed_) Log().fail(Status::kNoKey, "key %#" PRIx64 " is in use", key);
  RegionKeys* keys = domain.region_keys();
  const Status status =
      keys != nullptr ? attempt([&] { keys->add(key, iov, rights_); }) : Status::kOk;
  if (status == Status::kOk) return;
  domain.regions().remove(key);
  throw Error{status};
}

std::optional<uint32_t> Mr::key_for(const void* descriptor, const iovec& buffer, int rights,
                                    const ProtectionDomain& port) noexcept {
  const auto* mr = static_cast<const Mr*>(descriptor);
  if (mr == nullptr || !mr->region_ || (rights & ~mr->rights_) != 0) return std::nullopt;
  if (mr->region_->pd != port.pd.get()) return std::nullopt;
  const Range registered = Range::of(mr->region_->addr, mr->region_->length);
  if (!registered.covers(Range::of(buffer.iov_base, buffer.iov_len))) return std::nullopt;
  return mr->local_key_;
}

Mr::~Mr() {
  if (!listed_) return;
  domain_->regions().remove(key);
  if (RegionKeys* keys = domain_->region_keys()) keys->remove(key);
}

void Mr::bind(struct fid* object, uint64_t flags) {
  auto* counter = object_cast<Counter>(object);
  if (counter == nullptr || counter_)
    Log().fail(Status::kInvalid, "a region takes one counter, and nothing else");
  if (flags != FI_REMOTE_WRITE) Log().fail(Status::kBadFlags, "a region counts FI_REMOTE_WRITE");
  if (&counter->domain() != domain_.get())
    Log().fail(Status::kWrongDomain, "cannot bind a counter of another domain");
  if (!domain_->serves_rma())
    Log().fail(Status::kInvalid, "counting remote writes needs a domain with FI_RMA_EVENT");
  counter->poll_whole_domain();
  counter_ = Use(counter);
  if (listed_) domain_->regions().count_writes_in(key, counter->values());
}

// A region is enabled from the start.
Status Mr::control(int command, void* /*argument*/) {
  return command == FI_ENABLE ? Status::kOk : Status::kNotImplemented;
}

}  // namespace weft::verbs
