#include "prov/verbs/device.hpp"

#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <bit>
#include <list>
#include <mutex>

#include "core/job_report.hpp"
#include "core/log.hpp"
#include "prov/verbs/driver_defects.hpp"
#include "prov/verbs/soft_iwarp.hpp"

namespace weft::verbs {
namespace {

// No query gives this limit, and some devices grant less than they accept.
uint32_t probe_inline(const Device& device) {
  const Handle<ibv_pd> pd = device.alloc_pd();
  const Handle<ibv_cq> cq = device.create_cq(2, nullptr);
  for (const uint32_t size : {Device::kMostInline, 128U, 96U, 64U, 48U, 32U}) {
    ibv_qp_init_attr attr{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1, size}, .qp_type = IBV_QPT_RC};
    if (ibv_qp* qp = device.api.create_qp(pd.get(), &attr)) {
      device.api.destroy_qp(qp);
      return std::min(size, attr.cap.max_inline_data);
    }
  }
  return 0;
}

// A cached registration may serve any local buffer of an RC queue pair, so all of those operations
// must support on-demand paging. The cache checks such buffers with madvise calls of Linux 5.14.
Paging probe_paging(const Device& device) noexcept {
  if (device.host_only) return Paging::kNone;
  constexpr uint32_t kNeeded = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
                               IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_SRQ_RECV;
  ibv_device_attr_ex attr{};
  const bool on_demand = ibv_query_device_ex(device.context, nullptr, &attr) == 0 &&
                         (attr.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0 &&
                         (attr.odp_caps.per_transport_caps.rc_odp_caps & kNeeded) == kNeeded &&
                         madvise(nullptr, 0, MADV_POPULATE_WRITE) == 0;
  return on_demand ? Paging::kOnDemand : Paging::kPinned;
}

void avoid_defects(Device& device) noexcept {
  const DriverDefects defects = DriverDefects::of(
      device.limits.vendor_id, device.host_only ? std::nullopt : Release::loaded());
  const auto avoids = [&](bool defect, const char* feature) {
    if (!defect) return false;
    job_report::add_slow_path("%s does without %s, which its driver gets wrong: upgrade rdma-core",
                              device.name.c_str(), feature);
    return true;
  };
  if (avoids(defects.shared_receives, "shared receive queues")) device.limits.max_srq = 0;
  if (avoids(defects.inline_data, "inline data")) device.max_inline = 0;
  if (avoids(defects.atomics, "atomics")) device.limits.atomic_cap = IBV_ATOMIC_NONE;
  if (avoids(defects.immediates && !device.iwarp, "immediate data")) device.has_immediates = false;
  if (defects.retransmission) {
    Log().warn("with this release of rdma-core, %s does not survive a lost packet: upgrade it",
               device.name.c_str());
  }
}

// The kernel lets a process pin beyond its limit if it lets it lock beyond that.
bool is_exempt_from(size_t limit) noexcept {
  const size_t size = limit + getpagesize();
  void* memory = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  const bool exempt = mlock2(memory, size, MLOCK_ONFAULT) == 0;
  munmap(memory, size);
  return exempt;
}

Device query(const Api& api, ibv_context* context, uint8_t port) {
  Device device{.api = api,
                .context = context,
                .port = port,
                .name = context->device->name,
                .host_only = &api == &kSoftApi,
                .iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP};
  if (const int error = api.query_device(context, &device.limits)) {
    throw_errno(error, "ibv_query_device");
  }
  if (const int error = api.query_port(context, port, &device.link))
    throw_errno(error, "ibv_query_port");
  if (device.is_soft_iwarp()) prepare_soft_iwarp(device.api, device.context);
  // Whatever they report, drivers keep a length in an int.
  device.max_message = std::min<uint32_t>(device.link.max_msg_sz, INT32_MAX);
  device.max_inline = probe_inline(device);
  device.paging = probe_paging(device);
  // Immediate data is optional on iWARP, and no query tells.
  device.has_immediates = !device.iwarp;
  avoid_defects(device);
  return device;
}

}  // namespace

const Device& Device::of(const Api& api, ibv_context* context, uint8_t port) {
  struct Known {
    std::mutex mutex;
    std::list<Device> devices;
  };
  // Never destroyed: the application may close objects from its own exit handlers.
  static Known& known = *new Known;

  const std::lock_guard guard(known.mutex);
  for (const Device& device : known.devices) {
    if (device.context == context && device.port == port) return device;
  }
  return known.devices.emplace_back(query(api, context, port));
}

ibv_event_type Device::condition() const noexcept {
  ibv_port_attr now{};
  if (api.query_port(context, port, &now) != 0) return IBV_EVENT_DEVICE_FATAL;
  return now.state >= IBV_PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR;
}

// Both codes are single bits.
uint16_t Device::gigabits() const noexcept {
  constexpr std::array<uint16_t, 9> kLanes{1, 4, 8, 12, 2};
  constexpr std::array<uint16_t, 9> kGigabits{2, 4, 8, 10, 14, 25, 50, 100};
  return static_cast<uint16_t>(kLanes[std::countr_zero(link.active_width)] *
                               kGigabits[std::countr_zero(link.active_speed)]);
}

// soft0 locks nothing, unless it plays some vendor's NIC.
std::optional<size_t> Device::lock_limit() const noexcept {
  constexpr uint32_t kNoVendor = 0xFFFFFF;
  constexpr rlim_t kPlenty = rlim_t{1} << 36;
  rlimit limit{};
  if (limits.vendor_id == kNoVendor || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur >= kPlenty || is_exempt_from(limit.rlim_cur)) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

Handle<ibv_pd> Device::alloc_pd() const {
  return own(api.alloc_pd(context), api.dealloc_pd, "ibv_alloc_pd");
}

Handle<ibv_cq> Device::create_cq(size_t entries, ibv_comp_channel* channel) const {
  Handle<ibv_cq> cq = own(api.create_cq(context, static_cast<int>(entries), nullptr, channel, 0),
                          api.destroy_cq, "ibv_create_cq");
  if (channel != nullptr) ibv_req_notify_cq(cq.get(), 0);
  return cq;
}

Handle<ibv_srq> Device::create_srq(ibv_pd* pd, size_t depth, size_t sges) const {
  ibv_srq_init_attr attr{
      .attr = {.max_wr = static_cast<uint32_t>(depth), .max_sge = static_cast<uint32_t>(sges)}};
  return own(api.create_srq(pd, &attr), api.destroy_srq, "ibv_create_srq");
}

}  // namespace weft::verbs
