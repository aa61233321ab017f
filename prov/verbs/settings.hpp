#pragma once

#include <rdma/fabric.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "util/genlock.hpp"

namespace weft::verbs {

// The FI_WEFT_* variables. A bad value is named in a warning, and the default stands.
struct Settings {
  // Registers the variables with libfabric, which lists them in `fi_info -e`.
  static void define();
  // Sets every member, from its variable or from the default in settings.cpp.
  static Settings read();

  bool allows(const std::string& device) const;
  // Whether RDM peers on this host are reached through shared memory. Naming one device keeps them
  // on that. Among several, soft0 stands for shared memory.
  bool uses_shared_memory() const;
  // Unless FI_WEFT_LOCK names one, a domain has no lock if the application serializes all calls
  // and there is no progress thread.
  LockKind lock_for(const fi_domain_attr& domain) const noexcept;
  // The time between keep-alives.
  std::chrono::milliseconds tick() const noexcept {
    return std::chrono::milliseconds(std::chrono::seconds(peer_timeout)) / 4;
  }

  std::vector<std::string> devices;  // empty for all
  std::optional<LockKind> lock;
  bool layering = false;
  bool shared_memory = false;
  bool windows = false;
  bool relaxed_ordering = false;
  uint32_t cache_entries = 0;
  uint32_t cache_megabytes = 0;
  uint32_t eager_size = 0;
  uint32_t copy_size = 0;
  uint32_t pipeline_size = 0;
  uint32_t credits = 0;
  uint32_t receive_buffers = 0;
  uint32_t linger = 0;        // seconds
  uint32_t peer_timeout = 0;  // seconds
  uint32_t unexpected_megabytes = 0;
  uint32_t connections = 0;
  uint32_t ports = 0;
};

}  // namespace weft::verbs
