#pragma once

#include <rdma/fi_domain.h>

#include <atomic>
#include <map>
#include <mutex>

#include "core/address_table.hpp"
#include "core/eq.hpp"

namespace weft {

// An address vector of one address family. FI_AV_MAP is a table too: an fi_addr_t is an index,
// below the bits that name a receive context. No other lock is taken under its mutex. The mutex is
// off the data path, because endpoints cache their lookups.
class Av : public Object<fid_av> {
 public:
  Av(Users& domain, int family, fi_av_attr& attr, void* context);

  const Users& domain() const noexcept { return *domain_; }
  uint64_t index_of(fi_addr_t address) const noexcept {
    return address & (UINT64_MAX >> context_bits_);
  }
  uint64_t context_of(fi_addr_t address) const noexcept {
    return address >> 1 >> (63 - context_bits_);
  }
  std::optional<Address> find(fi_addr_t address);
  // Returns the source address that a completion reports for this sender, or nothing if the sender
  // is not in the AV.
  std::optional<fi_addr_t> name_source(const Address& source);
  // This number changes whenever an index is freed, so cached lookups must then be dropped.
  uint64_t generation() const noexcept { return generation_.load(std::memory_order_relaxed); }
  // This number changes whenever the result of name_source() might, and is never zero.
  uint64_t version() const noexcept { return version_.load(std::memory_order_relaxed); }

  void bind(struct fid* object, uint64_t flags);
  int insert(const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags,
             void* context);
  int insert_service(const char* node, const char* service, fi_addr_t* index, uint64_t flags,
                     void* context);
  int insert_symmetric(const char* node, size_t nodes, const char* service, size_t services,
                       fi_addr_t* indices, uint64_t flags, void* context);
  Status remove(fi_addr_t* indices, size_t count, uint64_t flags);
  Status lookup(fi_addr_t index, void* address, size_t* size);
  const char* to_text(const void* address, char* buffer, size_t* size) const;
  void set_user_id(fi_addr_t address, fi_addr_t id, uint64_t flags);
  void open_set(fi_av_set_attr* attr, fid_av_set** set, void* context);

 private:
  void require_held(fi_addr_t address) const;
  fi_addr_t add(const Address& address, std::optional<fi_addr_t> id);
  Address resolve_one(const char* node, const char* service) const;
  template <class AddressAt>
  int insert_each(size_t count, AddressAt address_at, fi_addr_t* indices, uint64_t flags,
                  void* context);

  Use<Users> domain_;
  Address blank_;  // an empty address of the AV's family
  int context_bits_;
  bool asynchronous_;
  bool only_user_ids_;
  Use<Eq> eq_;
  std::atomic<uint64_t> generation_{0};
  std::atomic<uint64_t> version_{1};
  std::mutex mutex_;
  AddressTable table_;
  std::map<uint64_t, fi_addr_t> user_ids_;
};

}  // namespace weft
