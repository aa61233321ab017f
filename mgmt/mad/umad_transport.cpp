// The transport over libibumad.
#include <infiniband/umad.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <map>
#include <system_error>
#include <weft/mgmt/transport.hpp>

#include "mgmt/format.hpp"
#include "mgmt/mad/wire.hpp"

namespace weft::mgmt {
namespace {

[[noreturn]] void fail_locally(std::string_view what, int error) {
  throw MadError(MadError::Kind::kTransport,
                 fmt::format("{}: {}", what, std::generic_category().message(error)));
}

const char* adapter_or_any(const PortName& name) {
  return name.adapter.empty() ? nullptr : name.adapter.c_str();
}

[[noreturn]] void fail_to_find(const PortName& name) {
  std::string message = "found no InfiniBand port";
  if (name.number != 0) message += fmt::format(" {}", name.number);
  if (!name.adapter.empty()) message += " on adapter " + Text(name.adapter).quoted();
  throw MadError(MadError::Kind::kTransport, message + " (see /sys/class/infiniband)");
}

// To libibumad a timeout of zero means something else: no reply expected, or no waiting.
int umad_timeout(Milliseconds timeout) {
  return static_cast<int>(std::clamp<int64_t>(timeout.count(), 1, INT_MAX));
}

class UmadChannel final : public Channel {
 public:
  explicit UmadChannel(const PortName& name) {
    errno = 0;
    fd_ = umad_open_port(adapter_or_any(name), name.number);
    if (fd_ >= 0) return;
    // It answers -EIO for any failure of open(), whose errno tells the cause.
    const int error = fd_ == -EIO && errno != 0 ? errno : -fd_;
    const bool denied = error == EACCES || error == EPERM;
    fail_locally(fmt::format("cannot open {} port {} ({})", name.adapter, name.number,
                             denied ? "/dev/infiniband/umad* is usually for root only"
                                    : "is the ib_umad module loaded?"),
                 error);
  }
  UmadChannel(const UmadChannel&) = delete;
  UmadChannel& operator=(const UmadChannel&) = delete;

  ~UmadChannel() override {
    for (const auto& [mad_class, agent] : agents_) umad_unregister(fd_, agent);
    umad_close_port(fd_);
  }

  void add_agent(MadClass mad_class) override {
    if (agents_.contains(mad_class)) return;
    const uint8_t rmpp_version = mad_class == MadClass::kSubnetAdministration ? 1 : 0;
    const int number = static_cast<int>(mad_class);
    errno = 0;
    const int agent = umad_register(fd_, number, class_version(mad_class), rmpp_version, nullptr);
    if (agent < 0) {
      const int error = errno != 0 ? errno : -agent;
      fail_locally(fmt::format("the port does not offer management class {:#04x}", number), error);
    }
    agents_[mad_class] = agent;
  }

  void send(MadClass mad_class, const Destination& to, Bytes mad, Milliseconds timeout) override {
    outgoing_.assign(sizeof(ib_user_mad) + mad.size(), 0);
    void* const umad = outgoing_.data();
    umad_set_addr(umad, to.lid, static_cast<int>(to.queue_pair), to.service_level,
                  static_cast<int>(to.queue_key));
    std::memcpy(umad_get_mad(umad), mad.data(), mad.size());
    if (umad_send(fd_, agents_.at(mad_class), umad, static_cast<int>(mad.size()),
                  umad_timeout(timeout), 0) < 0) {
      fail_locally("cannot send a management packet", errno);
    }
  }

  // The kernel joins a multi-packet reply, and keeps it until it is offered enough room.
  bool receive(Received& into, Milliseconds timeout) override {
    int length = kMadSize;
    int result = read_into_buffer(length, timeout);
    if (result == -ENOSPC && length > int{kMadSize}) result = read_into_buffer(length, timeout);
    if (result < 0) {
      if (result == -ETIMEDOUT || result == -EAGAIN || errno == EINTR) return false;
      fail_locally("cannot receive a management packet", -result);
    }
    const auto* mad = static_cast<const uint8_t*>(umad_get_mad(incoming_.data()));
    into.mad.assign(mad, mad + length);
    into.error = umad_status(incoming_.data());
    return true;
  }

 private:
  int read_into_buffer(int& length, Milliseconds timeout) {
    incoming_.resize(sizeof(ib_user_mad) + length);
    return umad_recv(fd_, incoming_.data(), &length, umad_timeout(timeout));
  }

  int fd_ = -1;
  std::map<MadClass, int> agents_;
  std::vector<uint8_t> outgoing_;
  std::vector<uint8_t> incoming_;
};

template <size_t kSize>
std::string from_array(const char (&text)[kSize]) {
  return {text, strnlen(text, kSize)};
}

class UmadTransport final : public Transport {
 public:
#ifdef WEFT_UMAD_HAS_PAIRS
  PortPair resolve(const PortName& name, bool needs_subnet_management) override {
    umad_ca_pair pair{};
    // With no adapter at all, this answers success and no names.
    if (umad_get_smi_gsi_pair_by_ca_name(adapter_or_any(name), static_cast<uint8_t>(name.number),
                                         &pair, needs_subnet_management) != 0 ||
        pair.gsi_name[0] == '\0') {
      fail_to_find(name);
    }
    return {{from_array(pair.smi_name), static_cast<int>(pair.smi_preferred_port)},
            { from_array(pair.gsi_name),
              static_cast<int>(pair.gsi_preferred_port) }};
  }
#else
  PortPair resolve(const PortName& name, bool /*needs_subnet_management*/) override {
    umad_port_t port{};
    if (umad_get_port(adapter_or_any(name), name.number, &port) < 0) fail_to_find(name);
    umad_release_port(&port);
    const PortName found{from_array(port.ca_name), port.portnum};
    if (from_array(port.link_layer) == "Ethernet") {
      throw MadError(MadError::Kind::kTransport,
                     fmt::format("{} port {} is Ethernet, which has no InfiniBand management",
                                 found.adapter, found.number));
    }
    return {found, found};
  }
#endif

  std::unique_ptr<Channel> open(const PortName& name) override {
    return std::make_unique<UmadChannel>(name);
  }

  TimePoint now() override { return std::chrono::steady_clock::now(); }
};

}  // namespace

std::unique_ptr<Transport> umad_transport() { return std::make_unique<UmadTransport>(); }

}  // namespace weft::mgmt
