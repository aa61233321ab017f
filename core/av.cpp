#include "core/av.hpp"

#include <climits>

#include "core/av_set.hpp"
#include "core/info.hpp"

namespace weft {
namespace {

constexpr int kMostContextBits = 16;

// The table as libfabric 2.0 has it, whatever our headers say. Callers check its size.
struct AvOps {
  using Later = int (*)(fid_av*, fi_addr_t, fi_addr_t, uint64_t);

  size_t size;
  decltype(fi_ops_av::insert) insert;
  decltype(fi_ops_av::insertsvc) insertsvc;
  decltype(fi_ops_av::insertsym) insertsym;
  decltype(fi_ops_av::remove) remove;
  decltype(fi_ops_av::lookup) lookup;
  decltype(fi_ops_av::straddr) straddr;
  decltype(fi_ops_av::av_set) av_set;
  Later insert_auth_key;
  Later lookup_auth_key;
  Later set_user_id;
};

constinit AvOps av_ops = [] {
  auto ops = unsupported_ops<AvOps>();
  ops.insert = op<&Av::insert>;
  ops.insertsvc = op<&Av::insert_service>;
  ops.insertsym = op<&Av::insert_symmetric>;
  ops.remove = op<&Av::remove>;
  ops.lookup = op<&Av::lookup>;
  ops.straddr = op<&Av::to_text>;
  ops.av_set = op<&Av::open_set>;
  ops.set_user_id = op<&Av::set_user_id>;
  return ops;
}();

}  // namespace

Av::Av(Users& domain, int family, fi_av_attr& attr, void* context)
    : Object(FI_CLASS_AV, fid_ops<Av>, context),
      domain_(&domain),
      blank_(Address::wildcard(family)),
      context_bits_(attr.rx_ctx_bits),
      asynchronous_((attr.flags & FI_EVENT) != 0),
      only_user_ids_((attr.flags & FI_AV_USER_ID) != 0) {
  ops = reinterpret_cast<fi_ops_av*>(&av_ops);
  if (attr.name != nullptr)
    Log().fail(Status::kNotImplemented, "a named AV needs FI_SHARED_AV, which is not offered");
  if (context_bits_ < 0 || context_bits_ > kMostContextBits) {
    Log().fail(Status::kInvalid, "rx_ctx_bits must be 0 to %d", kMostContextBits);
  }
  allow_flags(attr.flags, FI_SYMMETRIC | FI_EVENT | FI_AV_USER_ID);
  if (attr.type > FI_AV_TABLE) {
    Log().fail(Status::kInvalid, "unknown AV type %d", static_cast<int>(attr.type));
  }
  if (attr.type == FI_AV_UNSPEC) attr.type = FI_AV_TABLE;
}

void Av::bind(struct fid* object, uint64_t flags) {
  allow_flags(flags, 0);
  Eq* eq = object_cast<Eq>(object);
  if (eq == nullptr || eq_) Log().fail(Status::kInvalid, "an AV takes one EQ");
  eq_ = Use(eq);
}

void Av::require_held(fi_addr_t address) const {
  if (!table_.holds(index_of(address)))
    Log().fail(Status::kInvalid, "%" PRIu64 " is not in the AV", address);
}

std::optional<Address> Av::find(fi_addr_t address) {
  const std::lock_guard guard(mutex_);
  const uint64_t index = index_of(address);
  return table_.holds(index) ? std::optional(table_[index]) : std::nullopt;
}

std::optional<fi_addr_t> Av::name_source(const Address& source) {
  const std::lock_guard guard(mutex_);
  const std::optional<uint64_t> index = table_.index_of(source);
  if (!index) return std::nullopt;
  const auto id = user_ids_.find(*index);
  return id != user_ids_.end() ? id->second : only_user_ids_ ? FI_ADDR_NOTAVAIL : *index;
}

fi_addr_t Av::add(const Address& address, std::optional<fi_addr_t> id) {
  const std::lock_guard guard(mutex_);
  const uint64_t index = table_.add(address);
  if (id) user_ids_[index] = *id;
  ++version_;
  return index;
}

// An asynchronous insertion is over by the time it returns, and only reports differently.
template <class AddressAt>
int Av::insert_each(size_t count, AddressAt address_at, fi_addr_t* indices, uint64_t flags,
                    void* context) {
  allow_flags(flags, FI_MORE | FI_AV_USER_ID | (asynchronous_ ? 0 : FI_SYNC_ERR));
  if (asynchronous_ && !eq_) Log().fail(Status::kNoEq, "no EQ is bound");
  if (count > INT_MAX) Log().fail(Status::kInvalid, "too many addresses: %zu", count);
  int* errors =
      (flags & FI_SYNC_ERR) != 0 ? &required(static_cast<int*>(context), "context") : nullptr;
  const fi_addr_t* ids = (flags & FI_AV_USER_ID) != 0 ? &required(indices, "fi_addr") : nullptr;
  int inserted = 0;
  for (size_t i = 0; i < count; ++i) {
    const Address address = address_at(i);
    const bool valid = address.family() == blank_.family() && !address.is_wildcard();
    if (!valid) Log().warn("address %zu is not a host's, or not of the domain's format", i);
    const std::optional<fi_addr_t> id = ids != nullptr ? std::optional(ids[i]) : std::nullopt;
    const fi_addr_t index = valid ? add(address, id) : FI_ADDR_NOTAVAIL;
    if (indices != nullptr) indices[i] = index;
    if (errors != nullptr) errors[i] = valid ? 0 : FI_EINVAL;
    if (asynchronous_ && !valid) eq_->push_outcome(0, {&fid, context, i}, Status::kInvalid);
    inserted += valid ? 1 : 0;
  }
  if (!asynchronous_) return inserted;
  eq_->push_outcome(FI_AV_COMPLETE, {&fid, context, static_cast<uint64_t>(inserted)}, Status::kOk);
  return 0;
}

int Av::insert(const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags,
               void* context) {
  const auto* first = static_cast<const std::byte*>(addresses);
  if (count != 0) required(first, "addr");
  const auto address_at = [&](size_t i) {
    return Address::parse(first + i * blank_.size(), blank_.size()).value_or(blank_);
  };
  return insert_each(count, address_at, indices, flags, context);
}

Address Av::resolve_one(const char* node, const char* service) const {
  for (const Address& address : resolve(node, service, 0)) {
    if (address.family() == blank_.family()) return address;
  }
  return blank_;
}

int Av::insert_service(const char* node, const char* service, fi_addr_t* index, uint64_t flags,
                       void* context) {
  return insert_symmetric(node, 1, service, 1, index, flags, context);
}

int Av::insert_symmetric(const char* node, size_t nodes, const char* service, size_t services,
                         fi_addr_t* indices, uint64_t flags, void* context) {
  const std::string first = &required(node, "node");
  if (nodes > INT_MAX || services > UINT16_MAX)
    Log().fail(Status::kInvalid, "too many nodes or services");
  if (nodes > 1) nth_host(first, 1);  // fails before anything is inserted
  Address host;
  const auto address_at = [&](size_t i) {
    if (i % services == 0) host = resolve_one(nth_host(first, i / services).c_str(), service);
    const size_t port = host.port() + i % services;
    if (port <= UINT16_MAX) return host.with_port(static_cast<uint16_t>(port));
    Log().warn("%zu services from %u on include %zu, which is not a port", services, host.port(),
               port);
    return blank_;
  };
  return insert_each(nodes * services, address_at, indices, flags, context);
}

Status Av::remove(fi_addr_t* indices, size_t count, uint64_t flags) {
  allow_flags(flags, 0);
  if (count == 0) return Status::kOk;
  const std::span doomed(&required(indices, "fi_addr"), count);
  const std::lock_guard guard(mutex_);
  for (const fi_addr_t address : doomed) require_held(address);
  ++generation_;
  ++version_;
  for (const fi_addr_t address : doomed) {
    table_.remove(index_of(address));
    user_ids_.erase(index_of(address));
  }
  return Status::kOk;
}

void Av::set_user_id(fi_addr_t address, fi_addr_t id, uint64_t flags) {
  allow_flags(flags, 0);
  const std::lock_guard guard(mutex_);
  require_held(address);
  user_ids_[index_of(address)] = id;
  ++version_;
}

void Av::open_set(fi_av_set_attr* attr, fid_av_set** set, void* context) {
  const auto holds = [this](fi_addr_t address) {
    const std::lock_guard guard(mutex_);
    return table_.holds(address);
  };
  const uint64_t bound = [this] {
    const std::lock_guard guard(mutex_);
    return table_.bound();
  }();
  open_object<AvSet>(set, *this, holds, bound, required(attr, "attr"), context);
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
