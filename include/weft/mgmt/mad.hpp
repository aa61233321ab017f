// Synchronous calls to the management agents of an InfiniBand subnet.
#pragma once

#include <array>
#include <optional>
#include <weft/mgmt/transport.hpp>

namespace weft::mgmt {

// A directed route: the port by which to leave each node, from the local one on. It needs no
// subnet manager. The empty route is the local node.
class Route {
 public:
  static constexpr size_t kMaxHops = 63;

  // As infiniband-diags writes it, with a leading zero: "0,1,17".
  static Route parse(std::string_view text);
  std::string str() const;

  Bytes hops() const noexcept { return {ports_.data(), size_}; }
  // Throws past kMaxHops.
  Route then(uint8_t port) const;
  Route without_last() const noexcept;

 private:
  std::array<uint8_t, kMaxHops> ports_{};
  uint8_t size_ = 0;
};

// A request gets `retries` + 1 attempts of `timeout` each.
struct Patience {
  Milliseconds timeout{1000};
  unsigned retries = 3;
};

enum class Method : uint8_t { kGet = 0x01, kGetTable = 0x12 };

struct Request {
  MadClass mad_class = MadClass::kSubnetByRoute;
  uint16_t attribute = 0;
  uint32_t modifier = 0;
  Route route;       // for kSubnetByRoute
  uint16_t lid = 0;  // for the other classes
  Method method = Method::kGet;
  uint64_t component_mask = 0;  // for kSubnetAdministration
  std::vector<uint8_t> data;
};

struct Reply {
  std::vector<uint8_t> data;  // what follows the class's headers
  size_t record_size = 0;     // of a table, whose data is a whole number of records
};

// A local port, open for some management classes. For one thread at a time.
class MadPort {
 public:
  static constexpr unsigned kMaxRedirects = 4;

  MadPort(Transport& transport, const PortName& name, const std::vector<MadClass>& classes,
          Patience patience = {});

  // Throws MadError. A redirect starts the attempts afresh.
  Reply call(const Request& request, std::optional<Patience> patience = {});

 private:
  Channel& channel_for(MadClass mad_class) const;
  void exchange(const Request& request, const Destination& to, Patience patience);
  bool attempt(const Request& request, const Destination& to, Milliseconds timeout);

  Transport& transport_;
  std::vector<MadClass> classes_;
  Patience patience_;
  std::shared_ptr<Channel> subnet_management_;
  std::shared_ptr<Channel> general_services_;  // the same channel, unless the port is a pair
  uint32_t transaction_;
  Received received_;
};

}  // namespace weft::mgmt
