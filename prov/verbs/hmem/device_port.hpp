#pragma once

#include <map>

#include "core/log.hpp"
#include "prov/verbs/hmem/direct_path.hpp"
#include "prov/verbs/hmem/loopback.hpp"
#include "prov/verbs/locality.hpp"
#include "prov/verbs/protection_domain.hpp"
#include "util/deadline.hpp"

namespace weft::verbs {

// What a domain has on one port for the sake of device memory. Any thread may call it.
class DevicePort {
 public:
  static constexpr std::chrono::seconds kPause{1};

  DevicePort(const Interface& on, const ProtectionDomain& in)
      : interface(on), protection(in), path(DirectPath::of(on)) {}

  // Returns what `use` says of the loopback. One that fails is replaced at once, and if the new one
  // fails too or the port is down, after a pause.
  template <class Fn>
  bool with_loopback(Fn use) {
    const std::lock_guard guard(mutex_);
    if (loopback_ && use(*loopback_)) return true;
    loopback_.reset();
    if (pause_ && !pause_->passed()) return false;
    if (!is_down())
      static_cast<void>(attempt([this] { loopback_.emplace(interface, protection.pd.get()); }));
    if (loopback_ && use(*loopback_)) return true;
    loopback_.reset();
    pause_ = Deadline(kPause);
    return false;
  }

  bool is_down() const noexcept { return interface.device->condition() == IBV_EVENT_PORT_ERR; }

  // As distance_between() gives it.
  unsigned distance_to(const hmem::Gpu& gpu) {
    const std::lock_guard guard(mutex_);
    const std::pair key(gpu.runtime, gpu.number);
    if (const auto known = distances_.find(key); known != distances_.end()) return known->second;
    return distances_[key] = distance_between(*interface.device, gpu.runtime->pci_address(gpu));
  }

  const Interface& interface;
  const ProtectionDomain& protection;
  const DirectPath path;
  std::atomic<bool> takes_writes{false};  // of peers, into device memory

 private:
  std::mutex mutex_;
  std::optional<Loopback> loopback_;
  std::optional<Deadline> pause_;
  std::map<std::pair<hmem::Runtime*, uint64_t>, unsigned> distances_;
};

}  // namespace weft::verbs
