#pragma once

#include <rdma/fi_collective.h>

#include <functional>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "core/object.hpp"

namespace weft {

// An ordered subset of an AV's addresses, as fi_av_set(3) describes it. No other lock is taken
// under its mutex.
class AvSet : public Object<fid_av_set> {
 public:
  // Says whether an address is an index that the AV holds.
  using Holds = std::function<bool(fi_addr_t)>;

  // Every index of the AV is below `index_bound`.
  AvSet(Users& av, Holds holds, uint64_t index_bound, const fi_av_set_attr& attr, void* context);

  // Fails unless the handle is one of weft's sets.
  static const AvSet& from(const fid_av_set* handle);

  const Users& av() const noexcept { return *av_; }
  // What fi_av_set_addr gives. No group has the same address.
  fi_addr_t address() const noexcept { return reinterpret_cast<uintptr_t>(this); }
  std::vector<fi_addr_t> members() const;

  void unite(const fid_av_set* other);
  void intersect(const fid_av_set* other) { filter(other, true); }
  void subtract(const fid_av_set* other) { filter(other, false); }
  void insert(fi_addr_t member);
  void remove(fi_addr_t member);
  void get_address(fi_addr_t* result) const { required(result, "coll_addr") = address(); }

 private:
  void add_range(uint64_t first, uint64_t last, uint64_t stride, uint64_t index_bound);
  // False if it is a member already.
  bool append(fi_addr_t member);
  std::vector<fi_addr_t> members_of(const fid_av_set* other) const;
  void filter(const fid_av_set* other, bool keeps_common);

  Use<Users> av_;
  Holds holds_;
  mutable std::mutex mutex_;
  std::vector<fi_addr_t> members_;
  std::unordered_set<fi_addr_t> index_;  // of the same addresses
};

}  // namespace weft
