#pragma once

#include <array>

#include "prov/verbs/memory/pin.hpp"
#include "prov/verbs/scratch.hpp"
#include "prov/verbs/settings.hpp"

namespace weft::verbs {

// A domain's protection domain and the ways to register memory in it.
class ProtectionDomain {
 public:
  ProtectionDomain(const Device& on, const Settings& settings);
  ProtectionDomain(const ProtectionDomain&) = delete;
  ~ProtectionDomain();

  // A registration of exactly these bytes. The first throws, naming the cause; the second is empty.
  Handle<ibv_mr> register_memory(const void* address, size_t size, int access) const;
  Handle<ibv_mr> try_register(const void* address, size_t size, int access) const noexcept;

  // Through the cache, or else empty. It may cover more than the buffer, and may outlast the pin.
  using OnMiss = RegistrationCache::OnMiss;
  Pin cached(const iovec& buffer, int access, OnMiss on_miss = OnMiss::kRegister) const;
  // Whether the cache keeps whatever it is given.
  bool always_caches(int access) const noexcept;
  // Whether the buffers cost less to copy than to register for one transfer.
  bool prefers_copy(Iovs buffers) const noexcept;
  // Through the cache where the rights are local, and otherwise a registration of its own.
  Pin pin(const iovec& buffer, int access) const;
  Pin try_pin(const iovec& buffer, int access) const;

  // After a registration has failed: throws, unless that was for lack of locked memory.
  void fail_unless_short(size_t size) const {
    if (errno != ENOMEM) fail_to_register(size);
  }

  RegistrationCache& cache() const noexcept { return *cache_; }
  // Null except on iWARP.
  ScratchPage* scratch() const noexcept { return scratch_.get(); }

  const Device& device;
  Handle<ibv_pd> pd;

 private:
  static constexpr std::array<int, 4> kCachedRights{IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
                                                    IBV_ACCESS_LOCAL_WRITE, 0,
                                                    IBV_ACCESS_REMOTE_READ};

  [[noreturn]] void fail_to_register(size_t size) const;

  int relaxed_;
  size_t pipeline_size_;
  std::shared_ptr<RegistrationCache> cache_;
  std::unique_ptr<std::array<CachePartition, kCachedRights.size()>> partitions_;
  std::unique_ptr<ScratchPage> scratch_;
};

}  // namespace weft::verbs
