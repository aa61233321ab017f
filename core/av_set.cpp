#include "core/av_set.hpp"

#include <algorithm>

namespace weft {
namespace {

// These only say which collectives a set will be used for, and every set serves all of them.
constexpr uint64_t kUses = FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLTOALL_SET | FI_ALLREDUCE_SET |
                           FI_ALLGATHER_SET | FI_REDUCE_SCATTER_SET | FI_REDUCE_SET |
                           FI_SCATTER_SET | FI_GATHER_SET;

constinit fi_ops_av_set av_set_ops = [] {
  auto ops = unsupported_ops<fi_ops_av_set>();
  ops.set_union = op<&AvSet::unite>;
  ops.intersect = op<&AvSet::intersect>;
  ops.diff = op<&AvSet::subtract>;
  ops.insert = op<&AvSet::insert>;
  ops.remove = op<&AvSet::remove>;
  ops.addr = op<&AvSet::get_address>;
  return ops;
}();

}  // namespace

AvSet::AvSet(Users& av, Holds holds, uint64_t index_bound, const fi_av_set_attr& attr,
             void* context)
    : Object(FI_CLASS_AV_SET, fid_ops<AvSet>, context), av_(&av), holds_(std::move(holds)) {
  ops = &av_set_ops;
  allow_flags(attr.flags, FI_UNIVERSE | kUses);
  if (attr.comm_key_size != 0)
    Log().fail(Status::kNotSupported, "an AV set cannot have a communication key");
  if ((attr.flags & FI_UNIVERSE) != 0) {
    add_range(0, index_bound, 1, index_bound);
    return;
  }
  if (attr.start_addr == FI_ADDR_NOTAVAIL && attr.end_addr == FI_ADDR_NOTAVAIL) return;
  if (attr.start_addr == FI_ADDR_NOTAVAIL || attr.end_addr == FI_ADDR_NOTAVAIL)
    Log().fail(Status::kInvalid, "only one of start_addr and end_addr is FI_ADDR_NOTAVAIL");
  if (attr.start_addr > attr.end_addr) Log().fail(Status::kInvalid, "start_addr is past end_addr");
  if (attr.stride == 0) Log().fail(Status::kInvalid, "a range of addresses needs a stride");
  add_range(attr.start_addr, attr.end_addr, attr.stride, index_bound);
  if (attr.count != 0 && members_.size() > attr.count) {
    Log().fail(Status::kInvalid, "the range has %zu addresses, and count is %zu", members_.size(),
               attr.count);
  }
}

void AvSet::add_range(uint64_t first, uint64_t last, uint64_t stride, uint64_t index_bound) {
  for (uint64_t index = first; index < index_bound; index += stride) {
    if (holds_(index)) append(index);
    if (last - index < stride) return;
  }
}

const AvSet& AvSet::from(const fid_av_set* handle) {
  const AvSet* set =
      handle != nullptr ? object_cast<AvSet>(const_cast<struct fid*>(&handle->fid)) : nullptr;
  if (set == nullptr) Log().fail(Status::kInvalid, "the set is null, or not an AV set of weft's");
  return *set;
}

std::vector<fi_addr_t> AvSet::members() const {
  const std::lock_guard guard(mutex_);
  return members_;
}

std::vector<fi_addr_t> AvSet::members_of(const fid_av_set* other) const {
  const AvSet& set = from(other);
  if (&set.av() != &av()) Log().fail(Status::kInvalid, "the sets belong to different AVs");
  return set.members();
}

bool AvSet::append(fi_addr_t member) {
  if (index_.contains(member)) return false;
  members_.push_back(member);
  try {
    index_.insert(member);
  } catch (...) {
    members_.pop_back();
    throw;
  }
  return true;
}

void AvSet::unite(const fid_av_set* other) {
  const std::vector<fi_addr_t> theirs = members_of(other);
  const std::lock_guard guard(mutex_);
  for (const fi_addr_t member : theirs) append(member);
}

void AvSet::filter(const fid_av_set* other, bool keeps_common) {
  std::vector<fi_addr_t> theirs = members_of(other);
  std::ranges::sort(theirs);
  const auto goes = [&](fi_addr_t member) {
    return std::ranges::binary_search(theirs, member) != keeps_common;
  };
  const std::lock_guard guard(mutex_);
  std::erase_if(members_, goes);
  std::erase_if(index_, goes);
}

void AvSet::insert(fi_addr_t member) {
  if (!holds_(member)) Log().fail(Status::kInvalid, "%" PRIu64 " is not in the AV", member);
  const std::lock_guard guard(mutex_);
  if (!append(member)) Log().fail(Status::kInvalid, "%" PRIu64 " is already in the set", member);
}

void AvSet::remove(fi_addr_t member) {
  const std::lock_guard guard(mutex_);
  if (index_.erase(member) == 0)
    Log().fail(Status::kInvalid, "%" PRIu64 " is not in the set", member);
  std::erase(members_, member);
}

}  // namespace weft
