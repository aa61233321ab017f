#pragma once

#include <rdma/fabric.h>

#include <optional>
#include <string>
#include <vector>

#include "util/genlock.hpp"

namespace weft::verbs {

// The FI_WEFT_* variables. A bad value is named in a warning, and the default stands.
struct Settings {
  static void define();
  static Settings read();

  bool allows(const std::string& device) const;
  // No lock where the application serializes all calls and we have no progress thread, unless one
  // is asked for.
  LockKind lock_for(const fi_domain_attr& domain) const noexcept;

  std::vector<std::string> devices;  // empty for all
  std::optional<LockKind> lock;
  bool layering = false;
  bool windows = true;
  bool relaxed_ordering = false;
  uint32_t cache_entries = 0;
  uint32_t cache_megabytes = 0;
  uint32_t eager_size = 0;
  uint32_t credits = 0;
  uint32_t receive_buffers = 0;
  uint32_t linger = 0;  // seconds
};

}  // namespace weft::verbs
