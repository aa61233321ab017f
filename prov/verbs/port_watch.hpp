#pragma once

#include <vector>

#include "core/eq.hpp"
#include "prov/verbs/device.hpp"
#include "prov/verbs/ticker.hpp"

namespace weft::verbs {

// Tells an EQ when a port goes down or comes back, and when its device fails. That is an error only
// if no other of its ports is left.
//
// It asks the devices once a second. Asynchronous events would not do: librdmacm has one context
// for the whole process, and each event goes to only one of its readers.
class PortWatch final : public Attachment {
 public:
  PortWatch(CmService& cm, const std::vector<const Device*>& ports, Eq& eq, struct fid& about);
  ~PortWatch() override;

 private:
  struct Port {
    const Device* device;
    ibv_event_type last = IBV_EVENT_PORT_ACTIVE;
  };

  void look_at(size_t number);

  std::vector<Port> ports_;
  Use<Eq> eq_;
  struct fid& about_;
  std::optional<Ticker> ticker_;
};

}  // namespace weft::verbs
