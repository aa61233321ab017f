#pragma once

#include <array>

#include "core/context.hpp"
#include "prov/verbs/device.hpp"

namespace weft::verbs {

inline constexpr size_t kMaxRails = 2;

// A domain's protection domain on one of its devices.
struct Protection {
  explicit Protection(const Device& on) : device(on), pd(on.alloc_pd()) {}

  Handle<ibv_mr> register_memory(const void* address, size_t size, int access) const {
    return device.register_memory(pd.get(), address, size, access);
  }

  const Device& device;
  Handle<ibv_pd> pd;
};

// The application's buffers, registered for the length of one operation.
struct Registrations : Attachment {
  std::array<Handle<ibv_mr>, kIovLimit> regions;
};

}  // namespace weft::verbs
