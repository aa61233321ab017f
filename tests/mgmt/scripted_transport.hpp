// A transport whose replies a test writes, and whose clock moves only while someone waits.
#pragma once

#include <infiniband/mad.h>

#include <functional>
#include <map>
#include <weft/mgmt/transport.hpp>

namespace weft::mgmt::test {

using Packet = std::vector<uint8_t>;

uint32_t get(const Packet& mad, MAD_FIELDS field, int offset = 0);
void set(Packet& mad, MAD_FIELDS field, uint64_t value, int offset = 0);

struct Sent {
  PortName port;
  Destination to;
  Packet mad;
  Milliseconds timeout;
  Milliseconds time;

  uint32_t attribute() const { return get(mad, IB_MAD_ATTRID_F); }
  uint32_t modifier() const { return get(mad, IB_MAD_ATTRMOD_F); }
  // An empty reply, whose id has an upper half as the kernel gives it.
  Packet reply(uint16_t status = 0) const;
};

struct Delivery {
  Packet mad;
  Milliseconds delay{1};
  int error = 0;
};

using Deliveries = std::vector<Delivery>;

class ScriptedTransport final : public Transport {
 public:
  PortPair resolve(const PortName& name, bool needs_subnet_management) override;
  std::unique_ptr<Channel> open(const PortName& name) override;
  TimePoint now() override { return TimePoint(elapsed); }

  // The script.
  std::function<Deliveries(const Sent&)> respond = [](const Sent&) { return Deliveries(); };
  PortPair pair{{"hca0", 1}, {"hca0", 1}};
  int steps_before_failure = -1;  // of resolving, opening and adding agents

  // What happened.
  Milliseconds elapsed{0};
  std::vector<Sent> sent;
  std::multimap<std::string, MadClass> agents;  // by adapter, while their channel is open
  int open_channels = 0;
  size_t most_queued = 0;  // replies on their way to one channel

 private:
  class ScriptedChannel;
  void step();
};

}  // namespace weft::mgmt::test
