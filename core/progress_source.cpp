#include "core/progress_source.hpp"

namespace weft {

void ProgressSource::arm() {
  constexpr int kMostRounds = 4;
  for (int round = 0; round < kMostRounds; ++round) {
    signal_.clear();
    if (!rearm_and_poll()) return;
  }
  wake();
}

}  // namespace weft
