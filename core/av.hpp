#pragma once

#include <rdma/fi_domain.h>

#include <atomic>
#include <mutex>
#include <set>
#include <vector>

#include "core/object.hpp"
#include "util/address.hpp"

namespace weft {

// An address vector of one address family. FI_AV_MAP is a table too: an fi_addr_t is an index, and
// an insertion takes the lowest free one. Its mutex is a leaf, off the data path, since endpoints
// remember what they have looked up.
class Av : public Object<fid_av> {
 public:
  Av(Users& domain, int family, fi_av_attr& attr, void* context);

  const Users* domain() const noexcept { return domain_.get(); }
  std::optional<Address> find(fi_addr_t index);
  // Changes whenever an index stops meaning what it did.
  uint64_t generation() const noexcept { return generation_.load(std::memory_order_relaxed); }

  int insert(const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags,
             void* context);
  int insert_service(const char* node, const char* service, fi_addr_t* index, uint64_t flags,
                     void* context);
  Status remove(fi_addr_t* indices, size_t count, uint64_t flags);
  Status lookup(fi_addr_t index, void* address, size_t* size);
  const char* to_text(const void* address, char* buffer, size_t* size) const;

 private:
  bool holds(fi_addr_t index) const noexcept;
  fi_addr_t add(const Address& address);

  Use<Users> domain_;
  Address blank_;  // of our family
  std::atomic<uint64_t> generation_{0};
  std::mutex mutex_;
  std::vector<Address> addresses_;
  std::set<fi_addr_t> free_;
};

}  // namespace weft
