#include "prov/verbs/hmem/device_region.hpp"

#include <sys/resource.h>

#include "core/job_report.hpp"
#include "util/backoff.hpp"

namespace weft::verbs {

bool DevicePorts::retry_through_outage(const std::function<bool()>& work) {
  const auto wait = [&](std::atomic<Deadline>& next, std::chrono::seconds time) {
    if (!next.load().passed()) return false;
    if (poll_until(Deadline(time), work)) return true;
    return next = Deadline(longest_outage_), false;
  };
  // The news of a port may come later than the failure.
  const auto is_outage = [this] { return std::ranges::any_of(*this, &DevicePort::is_down); };
  return (!is_outage() && wait(next_short_wait_, 2 * DevicePort::kPause)) ||
         (is_outage() && wait(next_long_wait_, longest_outage_));
}

// An endpoint may forbid calls of the runtime later.
DeviceRegion::DeviceRegion(hmem::Origin origin, DevicePorts& ports, bool copies_by_nic)
    : Region(std::move(origin)), ports_(ports), copies_by_nic_(copies_by_nic) {
  if (origin_.is_registered) prepare();
}

void DeviceRegion::prepare() {
  std::call_once(prepared_, [this] {
    const auto has = [this](bool DirectPath::*way) {
      return std::ranges::any_of(ports_, [&](const DevicePort& port) { return port.path.*way; });
    };
    if (origin_.dmabuf.file || allocation()->is_managed) return;
    if (!has(&DirectPath::dmabufs) && !has(&DirectPath::peer_memory)) return;
    hmem::Runtime& runtime = *allocation()->gpu.runtime;
    is_ordered_ = attempt([&] { runtime.order_copies(*allocation()); }) == Status::kOk;
    if (is_ordered_ && has(&DirectPath::dmabufs))
      origin_.dmabuf = runtime.export_dmabuf(*allocation(), range());
  });
}

DevicePort& DeviceRegion::port_of(const ProtectionDomain& protection) const noexcept {
  return *std::ranges::find_if(
      ports_, [&](const DevicePort& port) { return &port.protection == &protection; });
}

Handle<ibv_mr> DeviceRegion::register_on(const ProtectionDomain& port, int rights) {
  prepare();
  DevicePort& on = port_of(port);
  const Api& api = port.device.api;
  const hmem::Dmabuf& dmabuf = origin_.dmabuf;
  ibv_mr* made = nullptr;
  if (on.path.dmabufs && dmabuf.file) {
    made =
        api.reg_dmabuf_mr(port.pd.get(), dmabuf.offset, range().iov_len,
                          reinterpret_cast<uintptr_t>(range().iov_base), dmabuf.file.get(), rights);
  }
  if (made == nullptr && on.path.peer_memory && is_ordered_)
    made = api.reg_mr(port.pd.get(), range().iov_base, range().iov_len, rights);
  if (made == nullptr && on.path.exists()) {
    const char* cause =
        dmabuf.file || (on.path.peer_memory && is_ordered_) ? describe(from_errno(errno))
        : is_ordered_ ? "the GPU exports no dmabuf, and no peer memory module is loaded"
                      : "it is managed memory, or the GPU's driver is too old";
    job_report::add_slow_path("%s cannot register device memory, which is copied instead: %s",
                              port.device.name.c_str(), cause);
  }
  if (made != nullptr && (rights & IBV_ACCESS_REMOTE_WRITE) != 0) on.takes_writes = true;
  return {made, {api.dereg_mr}};
}

const ibv_mr* DeviceRegion::registration(DevicePort& port, Use use) {
  const std::lock_guard guard(mutex_);
  OnPort& on = on_ports_[&port];
  Handle<ibv_mr>& known = on.by_use[static_cast<size_t>(use)];
  if (!known && !on.has_failed) {
    known = register_on(port.protection,
                        use == Use::kLocal ? IBV_ACCESS_LOCAL_WRITE : IBV_ACCESS_REMOTE_READ);
    on.has_failed = !known;
  }
  return known.get();
}

std::optional<uint32_t> DeviceRegion::key_for(const hmem::Buffers& buffers, const iovec& part,
                                              const ProtectionDomain& port, Use use) {
  if (buffers.means() == hmem::Means::kRuntime) return std::nullopt;
  auto& region = static_cast<DeviceRegion&>(*buffers.region_of(part));
  const ibv_mr* found = region.registration(region.port_of(port), use);
  if (found == nullptr) return std::nullopt;
  return use == Use::kLocal ? found->lkey : found->rkey;
}

void DeviceRegion::spare_descriptors() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  if (!origin_.dmabuf.file || static_cast<rlim_t>(origin_.dmabuf.file.get()) < files.rlim_cur / 2)
    return;
  for (const Use use : {Use::kLocal, Use::kPeersReads}) registration(ports_.front(), use);
  origin_.dmabuf = {};
}

unsigned DeviceRegion::distance_to(const ProtectionDomain& port) {
  return allocation() != nullptr ? port_of(port).distance_to(allocation()->gpu) : 0;
}

bool DeviceRegion::is_reached_by_nic() {
  return std::ranges::any_of(
      ports_, [this](DevicePort& port) { return registration(port, Use::kLocal) != nullptr; });
}

// A runtime takes several microseconds to start a copy. A buffer that the application has not
// registered may be used only once, and is not worth registering for this.
bool DeviceRegion::prefers_nic(size_t size) {
  constexpr size_t kLargestQuicker = 16 << 10;
  return copies_by_nic_ && origin_.is_registered && size <= kLargestQuicker;
}

template <class Fn>
bool DeviceRegion::with_loopback(DevicePort& port, Fn use) {
  const ibv_mr* local = registration(port, Use::kLocal);
  return local != nullptr &&
         port.with_loopback([&](Loopback& loopback) { return use(loopback, local->lkey); });
}

template <class Fn>
bool DeviceRegion::with_any_loopback(Fn use, bool must) {
  const auto work = [&] {
    return std::ranges::any_of(ports_, [&](DevicePort& port) { return with_loopback(port, use); });
  };
  return work() || (must && is_reached_by_nic() && ports_.retry_through_outage(work));
}

bool DeviceRegion::copy_by_nic(std::byte* host, const iovec& part, hmem::Way way, bool must) {
  return with_any_loopback(
      [&](Loopback& loopback, uint32_t key) { return loopback.copy(host, part, key, way); }, must);
}

void DeviceRegion::flush(hmem::Means means) {
  for (DevicePort& port : ports_) {
    std::unique_lock guard(mutex_);
    const auto on = on_ports_.find(&port);
    if (on == on_ports_.end() || !on->second.by_use[static_cast<size_t>(Use::kLocal)]) continue;
    guard.unlock();
    flush_on(port, means);
  }
}

// A port that has gone down cannot flush. But its writes have crossed the bus by the time that is
// known, so any other read of the GPU will do: another port's, the runtime's, or its own later.
void DeviceRegion::flush_on(DevicePort& port, hmem::Means means) {
  const auto flush = [&](Loopback& loopback, uint32_t key) {
    return loopback.flush(range().iov_base, key);
  };
  if (means != hmem::Means::kRuntime &&
      (with_loopback(port, flush) || with_any_loopback(flush, false)))
    return;
  if (means == hmem::Means::kNic || allocation() == nullptr) {
    if (with_any_loopback(flush, true)) return;
    Log().fail(Status::kIo, "no NIC could make a transfer visible in device memory");
  }
  std::byte unused{};
  const std::unique_ptr<hmem::Queue> queue =
      allocation()->gpu.runtime->open_queue(allocation()->gpu);
  queue->copy(&unused, range().iov_base, 1);
  queue->wait();
}

}  // namespace weft::verbs
