#include "core/av.hpp"

#include <climits>

#include "core/info.hpp"

namespace weft {
namespace {

constinit fi_ops_av av_ops = [] {
  auto ops = unsupported_ops<fi_ops_av>();
  ops.insert = op<&Av::insert>;
  ops.insertsvc = op<&Av::insert_service>;
  ops.remove = op<&Av::remove>;
  ops.lookup = op<&Av::lookup>;
  ops.straddr = op<&Av::to_text>;
  return ops;
}();

}  // namespace

Av::Av(Users& domain, int family, fi_av_attr& attr, void* context)
    : Object(FI_CLASS_AV, fid_ops<Av>, context),
      domain_(&domain),
      blank_(Address::wildcard(family)) {
  ops = &av_ops;
  if (attr.name != nullptr || attr.rx_ctx_bits != 0 || (attr.flags & FI_EVENT) != 0) {
    Log().fail(Status::kNotImplemented,
               "an AV cannot be named, asynchronous, or address receive contexts");
  }
  allow_flags(attr.flags, FI_SYMMETRIC);
  if (attr.type > FI_AV_TABLE) {
    Log().fail(Status::kInvalid, "unknown AV type %d", static_cast<int>(attr.type));
  }
  if (attr.type == FI_AV_UNSPEC) attr.type = FI_AV_TABLE;
}

bool Av::holds(fi_addr_t index) const noexcept {
  return index < addresses_.size() && !free_.contains(index);
}

std::optional<Address> Av::find(fi_addr_t index) {
  const std::lock_guard guard(mutex_);
  return holds(index) ? std::optional(addresses_[index]) : std::nullopt;
}

fi_addr_t Av::add(const Address& address) {
  const std::lock_guard guard(mutex_);
  if (free_.empty()) {
    addresses_.push_back(address);
    return addresses_.size() - 1;
  }
  const fi_addr_t index = free_.extract(free_.begin()).value();
  addresses_[index] = address;
  return index;
}

int Av::insert(const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags,
               void* context) {
  allow_flags(flags, FI_MORE | FI_SYNC_ERR);
  if (count == 0) return 0;
  if (count > INT_MAX) Log().fail(Status::kInvalid, "too many addresses: %zu", count);
  const auto* next = &required(static_cast<const std::byte*>(addresses), "addr");
  int* errors =
      (flags & FI_SYNC_ERR) != 0 ? &required(static_cast<int*>(context), "context") : nullptr;
  int inserted = 0;
  for (size_t i = 0; i < count; ++i, next += blank_.size()) {
    const std::optional<Address> address = Address::parse(next, blank_.size());
    const bool valid = address && address->family() == blank_.family() && !address->is_wildcard();
    if (!valid) Log().warn("address %zu is not a host's, or not of the domain's format", i);
    const fi_addr_t index = valid ? add(*address) : FI_ADDR_NOTAVAIL;
    if (indices != nullptr) indices[i] = index;
    if (errors != nullptr) errors[i] = valid ? 0 : FI_EINVAL;
    inserted += valid ? 1 : 0;
  }
  return inserted;
}

int Av::insert_service(const char* node, const char* service, fi_addr_t* index, uint64_t flags,
                       void* context) {
  const std::vector<Address> found = resolve(&required(node, "node"), service, 0);
  const auto usable = std::find_if(found.begin(), found.end(), [this](const Address& address) {
    return address.family() == blank_.family();
  });
  return insert((usable != found.end() ? *usable : blank_).data(), 1, index, flags, context);
}

Status Av::remove(fi_addr_t* indices, size_t count, uint64_t flags) {
  allow_flags(flags, 0);
  if (count == 0) return Status::kOk;
  const std::span doomed(&required(indices, "fi_addr"), count);
  const std::lock_guard guard(mutex_);
  for (const fi_addr_t index : doomed) {
    if (!holds(index)) Log().fail(Status::kInvalid, "%" PRIu64 " is not in the AV", index);
  }
  ++generation_;
  free_.insert(doomed.begin(), doomed.end());
  return Status::kOk;
}

// Unlike fi_getname, a lookup that had to cut the address short still succeeds.
Status Av::lookup(fi_addr_t index, void* address, size_t* size) {
  const std::optional<Address> found = find(index);
  if (!found) return Log().refuse(Status::kInvalid, "%" PRIu64 " is not in the AV", index);
  static_cast<void>(export_address(*found, address, size));
  return Status::kOk;
}

const char* Av::to_text(const void* address, char* buffer, size_t* size) const {
  const std::string text = address_uri(parse_address(address, blank_.size()));
  copy_text(text.c_str(), buffer, std::exchange(required(size, "len"), text.size() + 1));
  return buffer;
}

}  // namespace weft
