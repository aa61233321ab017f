#pragma once

#include <deque>
#include <functional>

#include "core/context.hpp"
#include "prov/verbs/hmem/device_port.hpp"

namespace weft::verbs {

// A domain's ports, its own first.
class DevicePorts : public std::deque<DevicePort> {
 public:
  explicit DevicePorts(std::chrono::seconds longest_outage) : longest_outage_(longest_outage) {}

  // For work that nothing but a NIC can do, and that has just failed. This tries it again for a
  // moment, and while a port is down, for as long as an outage may last. After a wait in vain,
  // there is none of its kind for as long.
  bool retry_through_outage(const std::function<bool()>& work);

 private:
  std::chrono::seconds longest_outage_;
  std::atomic<Deadline> next_short_wait_{Deadline(std::chrono::seconds(0))};
  std::atomic<Deadline> next_long_wait_{Deadline(std::chrono::seconds(0))};
};

// The NIC's side of a region of device memory. It is registered on a port when that first needs it:
// through its dmabuf, or else as peer memory.
class DeviceRegion final : public hmem::Region {
 public:
  enum class Use : uint8_t {
    kLocal,
    kPeersReads,  // of large messages. A dmabuf takes no window, so this key lasts with the region
  };

  // With `copies_by_nic`, the NIC makes its small copies even if a runtime could.
  DeviceRegion(hmem::Origin origin, DevicePorts& ports, bool copies_by_nic);

  // The key for a part of an operation's buffers that is device memory. Nothing if the port cannot
  // reach it, or must not.
  static std::optional<uint32_t> key_for(const hmem::Buffers& buffers, const iovec& part,
                                         const ProtectionDomain& port, Use use);
  // A registration of its own, for the rights that the application has given to peers. It is empty
  // if the port cannot reach the region.
  Handle<ibv_mr> register_on(const ProtectionDomain& port, int rights);
  // A dmabuf is kept open for later registrations, unless the process has used half of its file
  // descriptors. Then this makes those of the first port, and closes it. Call before any other
  // thread knows the region.
  void spare_descriptors();
  // From the GPU, or zero if that is not known.
  unsigned distance_to(const ProtectionDomain& port);

  bool is_reached_by_nic() override;
  void flush(hmem::Means means) override;
  void flush_on(DevicePort& port, hmem::Means means);

 private:
  struct OnPort {
    std::array<Handle<ibv_mr>, 2> by_use;
    bool has_failed = false;
  };

  bool prefers_nic(size_t size) override;
  bool copy_by_nic(std::byte* host, const iovec& part, hmem::Way way, bool must) override;
  // `use` is given a loopback and the region's key there. See copy_by_nic() for `must`.
  template <class Fn>
  bool with_loopback(DevicePort& port, Fn use);
  template <class Fn>
  bool with_any_loopback(Fn use, bool must);
  DevicePort& port_of(const ProtectionDomain& protection) const noexcept;
  const ibv_mr* registration(DevicePort& port, Use use);
  void prepare();

  DevicePorts& ports_;
  bool copies_by_nic_;
  std::once_flag prepared_;
  bool is_ordered_ = false;  // the runtime keeps its copies in order with the NIC's
  std::mutex mutex_;
  std::map<DevicePort*, OnPort> on_ports_;
};

}  // namespace weft::verbs
