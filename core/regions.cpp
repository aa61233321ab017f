#include "core/regions.hpp"

namespace weft {

bool Regions::add(uint64_t key, const Region& region) {
  const std::lock_guard guard(lock_);
  return by_key_.emplace(key, region).second;
}

void Regions::remove(uint64_t key) noexcept {
  const std::lock_guard guard(lock_);
  by_key_.erase(key);
}

void Regions::count_writes_in(uint64_t key, CounterValues& counter) noexcept {
  const std::lock_guard guard(lock_);
  if (Region* region = find(key)) region->writes = &counter;
}

void Regions::count_write(const SmallVector<uint64_t>& keys) noexcept {
  const std::lock_guard guard(lock_);
  SmallVector<CounterValues*> counted;
  for (const uint64_t key : keys.all()) {
    const Region* region = find(key);
    if (region == nullptr || region->writes == nullptr) continue;
    if (std::ranges::count(counted.all(), region->writes) != 0) continue;
    counted.push(region->writes);
    region->writes->add(1);
  }
}

Regions::Region* Regions::find(uint64_t key) noexcept {
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? &found->second : nullptr;
}

}  // namespace weft
