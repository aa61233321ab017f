#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>

#include "prov/verbs/api.hpp"

namespace weft::verbs {

// How a cached registration reaches its memory.
enum class Paging : uint8_t {
  kPinned,    // it holds the pages that were mapped when it was made
  kOnDemand,  // the kernel keeps the NIC's page table in step with the process's
  kNone,      // the CPU copies by address, as on soft0
};

// Of one connection. More than this gains nothing.
inline constexpr uint8_t kReadsInFlight = 16;

// One port of a device, with its limits. Like librdmacm's contexts, it lasts as long as the
// process.
struct Device {
  // Reads the limits on first use. Throws if the device does not answer.
  static const Device& of(const Api& api, ibv_context* context, uint8_t port);

  Handle<ibv_pd> alloc_pd() const;
  // A CQ with a channel starts out armed, since a sleeper may be waiting for its engine already.
  Handle<ibv_cq> create_cq(size_t entries, ibv_comp_channel* channel) const;
  Handle<ibv_srq> create_srq(ibv_pd* pd, size_t depth, size_t sges) const;
  // What the local buffer of an RDMA read must allow.
  int read_target_access() const noexcept {
    return IBV_ACCESS_LOCAL_WRITE | (iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
  }
  // What a cached registration adds to its rights.
  int paging_access() const noexcept {
    return paging == Paging::kOnDemand ? IBV_ACCESS_ON_DEMAND : 0;
  }
  // What this process may pin, queues included. Nothing if that is no concern.
  std::optional<size_t> lock_limit() const noexcept;
  // A device counts its smallest requests, and one with our inline data may take up to 8 places.
  // Those that count so have at least 16,384.
  int max_send_depth() const noexcept {
    return std::max(limits.max_qp_wr / (max_inline != 0 ? 8 : 1), std::min(limits.max_qp_wr, 2048));
  }
  bool is_soft_iwarp() const noexcept { return limits.vendor_id == 0x626d74; }
  // Asks the device. The answer is one of IBV_EVENT_PORT_ACTIVE, _PORT_ERR and _DEVICE_FATAL.
  ibv_event_type condition() const noexcept;
  // Of data, without the line code.
  uint16_t gigabits() const noexcept;
  size_t mtu() const noexcept { return size_t{128} << link.active_mtu; }

  const Api& api;
  ibv_context* context;
  uint8_t port;
  std::string name;
  bool host_only;  // it reaches no other host
  bool iwarp;
  bool has_immediates;
  Paging paging;
  ibv_device_attr limits;  // less what its driver gets wrong
  ibv_port_attr link;
  uint32_t max_message;
  uint32_t max_inline;
  // What is found out on first use.
  struct Probed {
    std::atomic<int> window_support{-1};
    std::atomic<int> direct_path{-1};
    std::atomic<size_t> break_even_size{0};
  };
  std::unique_ptr<Probed> probed = std::make_unique<Probed>();

  // Enough for the largest inject and its header. On a NIC more would enlarge every send queue
  // entry.
  static constexpr uint32_t kMostInline = 216;
};

}  // namespace weft::verbs
