#pragma once

#include <array>

#include "core/context.hpp"
#include "prov/verbs/memory/cache.hpp"

namespace weft::verbs {

// Keeps a buffer registered: by an entry of the cache, or by a registration of its own.
class Pin {
 public:
  Pin() = default;
  explicit Pin(Handle<ibv_mr> own) noexcept : own_(std::move(own)) {}
  Pin(RegistrationCache& cache, RegistrationCache::Entry* entry) noexcept
      : cached_(entry, {&cache}) {}

  explicit operator bool() const noexcept { return cached_ || own_; }
  ibv_mr* get() const noexcept { return cached_ ? cached_->region.get() : own_.get(); }
  ibv_mr* operator->() const noexcept { return get(); }

 private:
  struct Release {
    void operator()(RegistrationCache::Entry* entry) const noexcept { cache->release(*entry); }
    RegistrationCache* cache;
  };

  std::unique_ptr<RegistrationCache::Entry, Release> cached_;
  Handle<ibv_mr> own_;
};

// The application's buffers, registered for the length of one operation.
struct Registrations : Attachment {
  std::array<Pin, kIovLimit> regions;
};

}  // namespace weft::verbs
