#include "prov/verbs/hmem/direct_path.hpp"

#include <filesystem>

#include "core/hmem/options.hpp"
#include "core/job_report.hpp"
#include "core/log.hpp"
#include "prov/verbs/hmem/loopback.hpp"

namespace weft::verbs {
namespace {

// Only a driver that has the call gets as far as the descriptor.
bool takes_dmabufs(const Device& device, ibv_pd* pd) noexcept {
  return device.api.reg_dmabuf_mr(pd, 0, getpagesize(), 0, -1, IBV_ACCESS_LOCAL_WRITE) == nullptr &&
         errno == EBADF;
}

bool has_peer_memory() {
  std::error_code absent;
  return std::filesystem::exists("/sys/module/nvidia_peermem", absent) ||
         std::filesystem::directory_iterator("/sys/kernel/mm/memory_peers", absent) !=
             std::filesystem::directory_iterator();
}

bool reaches_itself(const Interface& port, ibv_pd* pd) {
  bool has_flushed = false;
  static_cast<void>(attempt([&] {
    const Mapping page(1);
    const Api& api = port.device->api;
    const Handle<ibv_mr> region =
        own(api.reg_mr(pd, page.data(), 1, 0), api.dereg_mr, "ibv_reg_mr");
    has_flushed = Loopback(port, pd).flush(page.data(), region->lkey);
  }));
  return has_flushed;
}

// Small messages and flushes need the NIC to reach itself.
DirectPath probe_direct_path(const Interface& port) {
  const Device& device = *port.device;
  const Handle<ibv_pd> pd = device.alloc_pd();
  const DirectPath path{takes_dmabufs(device, pd.get()), !device.host_only && has_peer_memory()};
  const char* obstacle =
      hmem::is_p2p_disabled() ? "FI_HMEM_DISABLE_P2P is set"
      : device.iwarp          ? "it is an iWARP device"
      : !path.exists()
          ? "it takes no dmabufs, and no peer memory module, such as nvidia_peermem, is loaded"
      : !reaches_itself(port, pd.get()) ? "it cannot connect to itself"
                                        : nullptr;
  if (obstacle == nullptr) return path;
  job_report::add_slow_path("%s has device memory copied through the host's, as %s",
                            device.name.c_str(), obstacle);
  return {};
}

}  // namespace

DirectPath DirectPath::of(const Interface& port) {
  std::atomic<int>& known = port.device->probed->direct_path;
  if (known < 0) {
    const DirectPath path = probe_direct_path(port);
    known = (path.dmabufs ? 1 : 0) | (path.peer_memory ? 2 : 0);
  }
  return {(known & 1) != 0, (known & 2) != 0};
}

bool can_use_device_memory(const Interface& port, uint32_t api_version) {
  return hmem::cuda_runtime() != nullptr || hmem::rocr_runtime() != nullptr ||
         (api_version >= FI_VERSION(1, 20) && DirectPath::of(port).dmabufs);
}

}  // namespace weft::verbs
