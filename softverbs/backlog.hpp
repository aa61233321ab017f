#pragma once

#include "softverbs/limits.hpp"
#include "softverbs/sges.hpp"
#include "util/ring.hpp"

namespace weft::softverbs {

// Copies of the work requests that could not finish during their post calls, oldest first.
class Backlog {
 public:
  struct Entry {
    ibv_send_wr wr;
    uint64_t length;
    std::array<ibv_sge, kMaxSges> sges;
    std::array<std::byte, kMaxInline> inline_data;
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
    std::copy_n(wr.sg_list, wr.num_sge, copy.sges.begin());
    if ((wr.send_flags & IBV_SEND_INLINE) != 0) keep_data(copy);
  }

  void pop() noexcept { entries_.pop(); }

 private:
  static void keep_data(Entry& copy) noexcept {
    read_sges(kInline, sges_of(copy.wr), 0, copy.inline_data.data(), copy.length);
    copy.sges[0] = {reinterpret_cast<uintptr_t>(copy.inline_data.data()),
                    static_cast<uint32_t>(copy.length), 0};
    copy.wr.num_sge = 1;
  }

  Ring<Entry> entries_;
};

}  // namespace weft::softverbs
