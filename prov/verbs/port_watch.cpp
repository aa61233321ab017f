#include "prov/verbs/port_watch.hpp"

#include <algorithm>

#include "core/log.hpp"

namespace weft::verbs {

PortWatch::PortWatch(CmService& cm, const std::vector<const Device*>& ports, Eq& eq,
                     struct fid& about)
    : eq_(&eq), about_(about) {
  for (const Device* device : ports) ports_.push_back({device});
  ticker_.emplace(cm, std::chrono::seconds(1), [this] {
    for (size_t number = 0; number < ports_.size(); ++number) look_at(number);
  });
}

PortWatch::~PortWatch() {
  ticker_.reset();
  eq_->withdraw(about_);
}

void PortWatch::look_at(size_t number) {
  const Device& device = *ports_[number].device;
  const ibv_event_type now = device.condition();
  if (std::exchange(ports_[number].last, now) == now) return;
  Log().warn("%s, port %u: %s", device.name.c_str(), device.port, ibv_event_type_str(now));
  if (std::ranges::count(ports_, IBV_EVENT_PORT_ACTIVE, &Port::last) != 0) {
    eq_->push_notice(about_, uint64_t{number} << 32 | now);
  } else {
    eq_->push_error(about_, now == IBV_EVENT_PORT_ERR ? Status::kNetworkDown : Status::kNoDevice,
                    0);
  }
}

}  // namespace weft::verbs
