// How management datagrams (MADs) reach the fabric: through libibumad, or a caller's substitute.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include <weft/mgmt/text.hpp>

namespace weft::mgmt {

using Bytes = std::span<const uint8_t>;
using Milliseconds = std::chrono::milliseconds;
using TimePoint = std::chrono::steady_clock::time_point;

class MadError : public Error {
 public:
  enum class Kind {
    kTransport,  // the local port cannot be opened or used
    kTimeout,    // no reply to any attempt
    kStatus,     // the reply has a status other than success
    kRedirect,   // a redirect that cannot be followed
    kMalformed,  // the reply is cut short, or is not what was asked for
  };

  MadError(Kind kind, std::string_view message, uint16_t status = 0)
      : Error(message), kind_(kind), status_(status) {}

  Kind kind() const noexcept { return kind_; }
  uint16_t status() const noexcept { return status_; }

 private:
  Kind kind_;
  uint16_t status_;
};

enum class MadClass : uint8_t {
  kSubnetByLid = 0x01,
  kSubnetAdministration = 0x03,
  kPerformance = 0x04,
  kSubnetByRoute = 0x81,
};

constexpr bool is_subnet_management(MadClass mad_class) noexcept {
  return mad_class == MadClass::kSubnetByLid || mad_class == MadClass::kSubnetByRoute;
}

// A local port. An empty name or a zero leaves the choice to the system, which prefers a port
// that is up.
struct PortName {
  std::string adapter;
  int number = 0;

  bool operator==(const PortName&) const = default;
};

// Some adapters serve subnet management and the general services on different devices. On the
// others both names are the same.
struct PortPair {
  PortName subnet_management;
  PortName general_services;
};

struct Destination {
  uint16_t lid = 0;
  uint32_t queue_pair = 0;
  uint32_t queue_key = 0;
  uint8_t service_level = 0;
};

struct Received {
  std::vector<uint8_t> mad;  // a multi-packet reply is joined, under its first packet's header
  int error = 0;             // if not zero, `mad` is the header of a request that got no reply
};

// An open descriptor and its agents, which the destructor releases. Replies come only to the
// channel that sent the request. Failures are thrown as MadError::Kind::kTransport.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual void add_agent(MadClass mad_class) = 0;
  virtual void send(MadClass mad_class, const Destination& to, Bytes mad, Milliseconds timeout) = 0;
  // Returns false if nothing came, which it may do before the time is up.
  virtual bool receive(Received& into, Milliseconds timeout) = 0;
};

// Must outlive whatever was opened through it.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual PortPair resolve(const PortName& name, bool needs_subnet_management) = 0;
  virtual std::unique_ptr<Channel> open(const PortName& name) = 0;
  virtual TimePoint now() = 0;

  // The M_Key of each subnet management request that is sent through it. It is a secret.
  uint64_t management_key = 0;
};

std::unique_ptr<Transport> umad_transport();

}  // namespace weft::mgmt
