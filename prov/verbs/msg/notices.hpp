#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

namespace weft::verbs::msg {

// The peers' writes with CQ data that a domain's relay has carried out, for each open queue pair.
// Any thread may call it.
class Notices {
 public:
  struct Notice {
    uint32_t data;
    size_t length;
  };

  void open(uint32_t qp) {
    const std::lock_guard guard(mutex_);
    by_qp_.try_emplace(qp);
  }
  void close(uint32_t qp) noexcept {
    const std::lock_guard guard(mutex_);
    by_qp_.erase(qp);
  }
  // The number is the peer's word, and its connection may have ended since.
  void add(uint32_t qp, const Notice& notice) {
    const std::lock_guard guard(mutex_);
    if (const auto known = by_qp_.find(qp); known != by_qp_.end()) known->second.push_back(notice);
  }
  // The oldest. With `data`, only if it has that.
  std::optional<Notice> take(uint32_t qp, std::optional<uint32_t> data) noexcept {
    const std::lock_guard guard(mutex_);
    const auto known = by_qp_.find(qp);
    if (known == by_qp_.end() || known->second.empty()) return {};
    const Notice oldest = known->second.front();
    if (data && *data != oldest.data) return {};
    return known->second.pop_front(), oldest;
  }

 private:
  std::mutex mutex_;
  std::map<uint32_t, std::deque<Notice>> by_qp_;
};

}  // namespace weft::verbs::msg
