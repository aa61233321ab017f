#include "prov/verbs/mr.hpp"

namespace weft::verbs {
namespace {

constexpr uint64_t kRemoteAccess = FI_REMOTE_READ | FI_REMOTE_WRITE;

// FI_MR_DMABUF and its struct fi_mr_dmabuf, which headers before 1.20 lack.
constexpr uint64_t kDmabuf = uint64_t{1} << 40;
struct GivenDmabuf {
  int fd;
  uint64_t offset;
  size_t length;
  uintptr_t base_address;
};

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
  DeviceMemory* const devices = domain.device_memory();
  allow_flags(flags,
              kUtilityHints | FI_RMA_EVENT |
                  (devices != nullptr ? FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC | kDmabuf : 0));
  check(attr);
  mem_desc = static_cast<Descriptor*>(this);
  const bool ours = domain.uses_provider_keys();
  key = ours ? 0 : attr.requested_key;
  iovec memory{};
  if (attr.iov_count != 0 && (flags & kDmabuf) != 0) {
    const auto& given = required(reinterpret_cast<const GivenDmabuf*>(attr.mr_iov), "dmabuf");
    memory = {reinterpret_cast<void*>(given.base_address + given.offset), given.length};
    if (given.length != 0) device = devices->add(memory, attr.iface, given.fd, given.offset);
  } else if (attr.iov_count != 0) {
    memory = required(attr.mr_iov, "mr_iov");
    if (devices != nullptr && memory.iov_len != 0) device = devices->add(memory, attr.iface, flags);
  }
  device ? open_on_device(attr, flags) : open_on_host(memory, attr.access);
  if (device) static_cast<DeviceRegion&>(*device).spare_descriptors();
  if ((attr.access & kRemoteAccess) != 0 && (!ours || memory.iov_len != 0))
    list(memory, attr.access);
}

// Devices refuse empty regions, and nothing can touch one.
void Mr::open_on_host(const iovec& memory, uint64_t access) {
  const bool ours = domain_->uses_provider_keys();
  if (memory.iov_len == 0 || (!ours && !domain_->registers_locally())) return;
  const ProtectionDomain& protection = domain_->protection();
  rights_ = device_access(protection.device, ours ? access : access & ~kRemoteAccess,
                          domain_->has_device_atomics());
  region_ = protection.pin(memory, rights_);
  local_key = region_->lkey;
  if (!ours) return;
  key = region_->rkey;
  if ((access & kRemoteAccess) == 0) return;
  if (shm::KeyTable* table = domain_->shared_keys()) {
    key = table->grant(region_->rkey, memory, access & kRemoteAccess);
    shared_ = {table, {key}};
  } else if (RegionKeys* keys = domain_->region_keys()) {
    key |= keys->next_serial();
  } else if (domain_->relays_cq_data() && (access & FI_REMOTE_WRITE) != 0) {
    open_with_relay(memory, access, 0);
  }
}

// Its local rights are the region's own affair. The key tells peers whether the NIC reaches it.
void Mr::open_on_device(const fi_mr_attr& attr, uint64_t flags) {
  constexpr uint64_t kSerials = (rdm::kFirstWriteOnlyKey - rdm::kFirstUnlistedKey) >> 32;
  static constinit std::atomic<uint32_t> last_serial{0};
  if (!domain_->uses_provider_keys() || (attr.access & kRemoteAccess) == 0) return;
  auto& region = static_cast<DeviceRegion&>(*device);
  const ProtectionDomain& protection = domain_->protection();
  const bool is_msg = domain_->endpoint_type() == FI_EP_MSG;
  rights_ =
      device_access(protection.device, attr.access & kRemoteAccess, domain_->has_device_atomics());
  if (is_msg || !domain_->serves_rma()) region_ = Pin(region.register_on(protection, rights_));
  const bool is_readable = (attr.access & FI_REMOTE_READ) != 0;
  if (!is_msg) {
    const uint64_t serial = ++last_serial;
    const uint64_t first = is_readable ? rdm::kFirstUnlistedKey : rdm::kFirstWriteOnlyKey;
    key = region_ ? first + ((serial % (kSerials - 1) + 1) << 32) + region_->rkey
                  : rdm::kFirstServedKey + serial;
  } else if (!region_) {
    open_with_relay(region.range(), attr.access, msg::RegionKey::kBeyondNic);
  } else if ((attr.access & FI_REMOTE_WRITE) != 0) {
    open_with_relay(region.range(), attr.access,
                    msg::RegionKey::kOnDevice | (is_readable ? 0 : msg::RegionKey::kWriteOnly));
  } else {
    key = region_->rkey;
  }
  if (!region_ || (attr.access & FI_REMOTE_WRITE) == 0) return;
  target_ = domain_->device_memory()->add_target(
      region, (flags & kDmabuf) != 0 ? attr.device.cuda : region.allocation()->gpu.number);
}

void Mr::open_with_relay(const iovec& memory, uint64_t access, unsigned traits) {
  if (domain_->relays_cq_data()) traits |= msg::RegionKey::kCqDataTakesNoReceive;
  msg::Relay& relay = domain_->open_relay();
  msg::RegionKey made{region_ ? region_->rkey : 0, relay.port(), static_cast<uint8_t>(traits)};
  if (!region_ || domain_->relays_cq_data())
    with_relay_ = relay.expose(entry_for(memory, region_ ? FI_REMOTE_WRITE : access), made);
  key = made.word();
}

Regions::Region Mr::entry_for(const iovec& memory, uint64_t access) const noexcept {
  const uint64_t address =
      domain_->uses_provider_keys() ? reinterpret_cast<uintptr_t>(memory.iov_base) : 0;
  return {static_cast<std::byte*>(memory.iov_base), address, memory.iov_len, access & kRemoteAccess,
          device.get()};
}

void Mr::list(const iovec& memory, uint64_t access) {
  listed_ = domain_->regions().add(key, entry_for(memory, access));
  if (!listed_) Log().fail(Status::kNoKey, "key %#" PRIx64 " is in use", key);
  RegionKeys* keys = region_ ? domain_->region_keys() : nullptr;
  const auto enrol = [this, memory](const ProtectionDomain& port) {
    if (!device) return port.register_memory(memory.iov_base, memory.iov_len, rights_);
    Handle<ibv_mr> made = static_cast<DeviceRegion&>(*device).register_on(port, rights_);
    return made ? std::move(made) : throw Error{Status::kNoMemory};
  };
  const Status status =
      keys != nullptr ? attempt([&] { keys->add(key, memory.iov_len, enrol); }) : Status::kOk;
  if (status == Status::kOk) return;
  domain_->regions().remove(key);
  throw Error{status};
}

std::optional<uint32_t> Mr::key_for(const void* descriptor, const iovec& buffer, int rights,
                                    const ProtectionDomain& port) noexcept {
  const auto* mr = static_cast<const Mr*>(static_cast<const Descriptor*>(descriptor));
  if (mr == nullptr || !mr->region_ || (rights & ~mr->rights_) != 0) return std::nullopt;
  if (mr->region_->pd != port.pd.get()) return std::nullopt;
  const Range registered = Range::of(mr->region_->addr, mr->region_->length);
  if (!registered.covers(Range::of(buffer.iov_base, buffer.iov_len))) return std::nullopt;
  return mr->local_key;
}

// The device memory is a base class's, and must not outlast the use of the domain.
Mr::~Mr() {
  if (listed_) domain_->regions().remove(key);
  if (RegionKeys* keys = listed_ ? domain_->region_keys() : nullptr) keys->remove(key);
  with_relay_.reset();
  target_.reset();
  device.reset();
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
