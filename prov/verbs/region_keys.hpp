#pragma once

#include <future>
#include <map>
#include <mutex>
#include <unordered_map>

#include "prov/rdm/wire.hpp"
#include "prov/verbs/protection_domain.hpp"

namespace weft::verbs {

// A region's key works on its domain's own port. This registers it on another when a peer first
// asks for its key there. Any thread may call it.
class RegionKeys {
 public:
  using Enrol = std::function<Handle<ibv_mr>(const ProtectionDomain&)>;

  // For the upper half of a key that would have none, so that no peer takes a new region for an
  // old.
  uint64_t next_serial() noexcept {
    const std::lock_guard guard(mutex_);
    return (serial_ = serial_ % ((rdm::kFirstUnlistedKey >> 32) - 1) + 1) << 32;
  }
  // `enrol` registers the region on a port, or throws.
  void add(uint64_t key, size_t size, Enrol enrol) {
    const std::lock_guard guard(mutex_);
    regions_.emplace(key, Region{size, std::move(enrol)});
  }
  // Its keys on the other ports are dead once this returns.
  void remove(uint64_t key) noexcept {
    std::unique_lock guard(mutex_);
    const auto removed = regions_.extract(key);
    guard.unlock();
  }

  // For the connection thread. kNoAccess if there is no such region, and kAgain while a large one
  // is being registered, on a thread of its own. It throws if it cannot be.
  Status key_on(const ProtectionDomain& port, uint64_t key, uint32_t& found_key) {
    constexpr size_t kLargestAtOnce = 32 << 20;
    const std::lock_guard guard(mutex_);
    const auto found = regions_.find(key);
    if (found == regions_.end()) return Status::kNoAccess;
    Region& region = found->second;
    auto& [coming, registration] = region.on_ports[&port];
    if (!registration && !coming.valid()) {
      coming = std::async(region.size > kLargestAtOnce ? std::launch::async : std::launch::deferred,
                          [&port, enrol = region.enrol] { return enrol(port); });
    }
    if (!registration) {
      if (coming.wait_for(std::chrono::seconds(0)) == std::future_status::timeout)
        return Status::kAgain;
      registration = coming.get();
    }
    found_key = registration->rkey;
    return Status::kOk;
  }

 private:
  struct OnPort {
    std::future<Handle<ibv_mr>> coming;
    Handle<ibv_mr> registration;
  };
  struct Region {
    size_t size;
    Enrol enrol;
    std::map<const ProtectionDomain*, OnPort> on_ports{};
  };

  std::mutex mutex_;
  uint64_t serial_ = 0;
  std::unordered_map<uint64_t, Region> regions_;
};

}  // namespace weft::verbs
