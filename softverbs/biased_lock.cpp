#include "softverbs/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include <utility>

#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

enum class Bias : uint8_t { kUndecided, kAllowed, kImpossible };
constinit std::atomic<Bias> bias{Bias::kUndecided};

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void BiasedLock::allow_bias() noexcept {
  if (!is_bias_undecided()) return;
  bias = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ? Bias::kAllowed : Bias::kImpossible;
}

bool BiasedLock::is_bias_undecided() noexcept { return bias == Bias::kUndecided; }

void BiasedLock::lock_plainly() noexcept {
  spinlock_.lock();
  if (biased_.load(std::memory_order_relaxed)) end_bias();
  held_plainly_ = true;
  const void* self = this_thread();
  if (std::exchange(last_, self) != self) run_ = 0;
  if (++run_ % kRunForBias != 0 || bias != Bias::kAllowed) return;
  if (favourite_ == nullptr) favourite_ = self;
  biased_ = favourite_ == self;
}

// After the barrier the favourite either sees that the bias has ended, or is seen to be inside.
// If a sandbox has forbidden the call since, a wait far longer than any store's has to do.
void BiasedLock::end_bias() noexcept {
  constexpr unsigned kMicrosecondsForStores = 2000;
  biased_ = false;
  if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    bias = Bias::kImpossible;
    usleep(kMicrosecondsForStores);
  }
  poll_until(Deadline(), [this] { return !favourite_inside_.load(std::memory_order_acquire); });
}

}  // namespace weft::softverbs
