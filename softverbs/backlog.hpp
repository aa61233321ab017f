#pragma once

#include <list>
#include <vector>

#include "softverbs/boundary.hpp"
#include "softverbs/limits.hpp"
#include "softverbs/sges.hpp"
#include "util/ring.hpp"

namespace weft::softverbs {

// Copies of the work requests that could not finish during their post calls, oldest first.
class Backlog {
 public:
  static constexpr size_t kInPlace = 256;  // more inline data goes on the heap

  struct Entry {
    ibv_send_wr wr;
    uint64_t length;
    bool on_heap;
    std::array<ibv_sge, kMaxSges> sges;
    std::array<std::byte, kInPlace> inline_data;
  };

  explicit Backlog(size_t depth) : entries_(depth) {}

  bool empty() const noexcept { return entries_.empty(); }
  size_t size() const noexcept { return entries_.size(); }
  const Entry& front() noexcept { return entries_.front(); }

  void push(const ibv_send_wr& wr, uint64_t length) noexcept {
    Entry& copy = entries_.push();
    copy.wr = wr;
    copy.wr.sg_list = copy.sges.data();
    copy.length = length;
    copy.on_heap = false;
    std::copy_n(wr.sg_list, wr.num_sge, copy.sges.begin());
    if ((wr.send_flags & IBV_SEND_INLINE) != 0) keep_data(copy);
  }

  void pop() noexcept {
    if (entries_.front().on_heap) {
      spare_.splice(spare_.begin(), heap_, heap_.begin());
      if (spare_.size() > kMostSpare) spare_.pop_back();
    }
    entries_.pop();
  }

 private:
  static constexpr size_t kMostSpare = 4;

  std::byte* take_block(size_t length) {
    if (spare_.empty()) spare_.emplace_back();
    spare_.front().resize(length);
    heap_.splice(heap_.end(), spare_, spare_.begin());
    return heap_.back().data();
  }

  // Without memory for its data, the request is left with no key, and fails when it is its turn.
  void keep_data(Entry& copy) noexcept {
    std::byte* data = copy.inline_data.data();
    if (copy.length > kInPlace) {
      copy.on_heap = errno_of([&] { data = take_block(copy.length); }) == 0;
      if (!copy.on_heap) copy.wr.send_flags &= ~unsigned{IBV_SEND_INLINE};
    }
    if ((copy.wr.send_flags & IBV_SEND_INLINE) != 0)
      read_sges(sges_of(copy.wr), 0, data, copy.length);
    copy.sges[0] = {reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(copy.length), 0};
    copy.wr.num_sge = 1;
  }

  Ring<Entry> entries_;
  std::list<std::vector<std::byte>> heap_;
  std::list<std::vector<std::byte>> spare_;
};

}  // namespace weft::softverbs
