#pragma once

#include <algorithm>
#include <cstdint>

namespace weft::verbs {

// On Soft-iWARP the completion of a send or a write overtakes that of an earlier read, and after a
// failure a read's may come late or never. This puts a send queue's completions back in order.
// Requests are known by their numbers, and every read must be signaled.
class ReadOrder {
 public:
  void on_read_posted(uint64_t number) noexcept {
    if (first_open_ > last_) first_open_ = number;
    last_ = number;
    ++unanswered_;
  }

  // Returns the last request that the completion retires, or 0 if it has to wait for a read's.
  uint64_t on_completion(uint64_t number, bool is_good_read) noexcept {
    if (is_good_read) first_open_ = number + 1, --unanswered_;
    if (number < first_open_ && !is_good_read) return number;
    latest_ = std::max(latest_, number);
    if (number == last_) has_ended_ = last_;
    if (has_ended_ == last_) return latest_;
    return is_good_read ? number : 0;
  }

  uint32_t unanswered() const noexcept { return unanswered_; }

  // Of a request that is retired: whether it is, or follows, a read that has not succeeded.
  bool is_in_doubt(uint64_t number) const noexcept {
    return first_open_ <= last_ && first_open_ <= number;
  }

 private:
  uint64_t first_open_ = 1;  // all reads before it have succeeded
  uint64_t last_ = 0;
  uint32_t unanswered_ = 0;
  uint64_t has_ended_ = 0;  // equals `last_` once that read has had a completion
  uint64_t latest_ = 0;     // the highest number that has had one
};

}  // namespace weft::verbs
