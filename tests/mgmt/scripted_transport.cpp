#include "tests/mgmt/scripted_transport.hpp"

#include <algorithm>

namespace weft::mgmt::test {
namespace {

bool is_wide(MAD_FIELDS field) {
  return field == IB_MAD_TRID_F || field == IB_NODE_GUID_F || field == IB_NODE_PORT_GUID_F ||
         field == IB_NODE_SYSTEM_GUID_F;
}

}  // namespace

uint32_t get(const Packet& mad, MAD_FIELDS field, int offset) {
  auto* const data = const_cast<uint8_t*>(mad.data());
  if (is_wide(field)) return static_cast<uint32_t>(mad_get_field64(data, offset, field));
  return mad_get_field(data, offset, field);
}

void set(Packet& mad, MAD_FIELDS field, uint64_t value, int offset) {
  if (is_wide(field)) return mad_set_field64(mad.data(), offset, field, value);
  mad_set_field(mad.data(), offset, field, static_cast<uint32_t>(value));
}

Packet Sent::reply(uint16_t status) const {
  Packet result(mad.size());
  std::copy_n(mad.begin(), 24, result.begin());
  const bool directed = get(mad, IB_MAD_MGMTCLASS_F) == IB_SMI_DIRECT_CLASS;
  set(result, IB_MAD_RESPONSE_F, 1);
  set(result, directed ? IB_DRSMP_STATUS_F : IB_MAD_STATUS_F, status);
  if (directed) set(result, IB_DRSMP_DIRECTION_F, 1);
  set(result, IB_MAD_TRID_F, uint64_t{0xabcd} << 32 | get(mad, IB_MAD_TRID_F));
  return result;
}

class ScriptedTransport::ScriptedChannel final : public Channel {
 public:
  ScriptedChannel(ScriptedTransport& transport, PortName name)
      : transport_(transport), name_(std::move(name)) {
    ++transport_.open_channels;
  }

  ~ScriptedChannel() override {
    for (const auto& [mad_class, entry] : agents_) transport_.agents.erase(entry);
    --transport_.open_channels;
  }

  void add_agent(MadClass mad_class) override {
    transport_.step();
    agents_.emplace(mad_class, transport_.agents.emplace(name_.adapter, mad_class));
  }

  void send(MadClass mad_class, const Destination& to, Bytes mad, Milliseconds timeout) override {
    if (!agents_.contains(mad_class)) throw std::logic_error("sent without an agent");
    if (transport_.sent.size() == 100'000) throw std::logic_error("the requests never end");
    const Sent sent{name_, to, {mad.begin(), mad.end()}, timeout, transport_.elapsed};
    transport_.sent.push_back(sent);
    for (Delivery& delivery : transport_.respond(sent)) {
      queue_.emplace(sent.time + delivery.delay, Received{std::move(delivery.mad), delivery.error});
    }
    transport_.most_queued = std::max(transport_.most_queued, queue_.size());
  }

  bool receive(Received& into, Milliseconds timeout) override {
    if (timeout.count() <= 0) throw std::logic_error("a wait for no time");
    if (transport_.elapsed > std::chrono::hours(24)) throw std::logic_error("the wait never ends");
    if (queue_.empty() || queue_.begin()->first > transport_.elapsed + timeout) {
      transport_.elapsed += timeout;
      return false;
    }
    auto next = queue_.extract(queue_.begin());
    transport_.elapsed = std::max(transport_.elapsed, next.key());
    into = std::move(next.mapped());
    return true;
  }

 private:
  ScriptedTransport& transport_;
  PortName name_;
  std::map<MadClass, decltype(agents)::iterator> agents_;
  std::multimap<Milliseconds, Received> queue_;
};

void ScriptedTransport::step() {
  if (steps_before_failure-- == 0) throw MadError(MadError::Kind::kTransport, "scripted failure");
}

PortPair ScriptedTransport::resolve(const PortName& /*name*/, bool /*needs_subnet_management*/) {
  step();
  return pair;
}

std::unique_ptr<Channel> ScriptedTransport::open(const PortName& name) {
  step();
  return std::make_unique<ScriptedChannel>(*this, name);
}

}  // namespace weft::mgmt::test
