#include "prov/verbs/port_watch.hpp"

namespace weft::verbs {
namespace {

ibv_event_type condition_of(const Device& device) noexcept {
  ibv_port_attr port{};
  if (device.api.query_port(device.context, device.port, &port) != 0) return IBV_EVENT_DEVICE_FATAL;
  return port.state >= IBV_PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR;
}

}  // namespace

PortWatch::PortWatch(CmService& cm, const Device& device, Eq& eq, struct fid& about)
    : device_(device), eq_(&eq), about_(about) {
  ticker_.emplace(cm, std::chrono::seconds(1), [this] { look(); });
}

PortWatch::~PortWatch() {
  ticker_.reset();
  eq_->withdraw(about_);
}

void PortWatch::look() {
  const ibv_event_type now = condition_of(device_);
  if (now == last_) return;
  Log().warn("%s, port %u: %s", device_.name.c_str(), device_.port, ibv_event_type_str(now));
  if (now == IBV_EVENT_PORT_ACTIVE) {
    eq_->push_notice(about_, now);
  } else {
    eq_->push_error(about_, now == IBV_EVENT_PORT_ERR ? Status::kNetworkDown : Status::kNoDevice,
                    0);
  }
  last_ = now;
}

}  // namespace weft::verbs
