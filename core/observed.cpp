#include "core/observed.hpp"

#include <algorithm>
#include <bit>

#include "util/uninstrumented.hpp"

namespace weft {

fi_weft_counters load_relaxed(const fi_weft_counters& counters) noexcept {
  std::array<uint64_t, sizeof counters / sizeof(uint64_t)> copy{};
  for (size_t i = 0; i < copy.size(); ++i) {
    copy[i] = load_relaxed(reinterpret_cast<const uint64_t*>(&counters)[i]);
  }
  return std::bit_cast<fi_weft_counters>(copy);
}

void Observed::answer_stat(stat_wire::Answer& answer) {
  fill_in(answer);
  answer.id = stat_id;
  const std::lock_guard guard(mutex_);
  answer.listings = listings_;
  answer.wait_count = waits_.size();
  std::copy_n(waits_.begin(), std::min(waits_.size(), answer.waits.size()), answer.waits.begin());
  ask_for_waits();
}

void Observed::set_waits(std::vector<Wait> waits) noexcept {
  const std::lock_guard guard(mutex_);
  waits_ = std::move(waits);
  ++listings_;
}

}  // namespace weft
