#pragma once

#include "core/eq.hpp"
#include "prov/verbs/device.hpp"
#include "prov/verbs/ticker.hpp"

namespace weft::verbs {

// Tells an EQ when a port goes down or comes back, and when its device fails.
//
// It asks the device once a second. Asynchronous events would not do: librdmacm has one context for
// the whole process, and each event goes to only one of its readers.
class PortWatch final : public Attachment {
 public:
  PortWatch(CmService& cm, const Device& device, Eq& eq, struct fid& about);
  ~PortWatch() override;

 private:
  void look();

  const Device& device_;
  Use<Eq> eq_;
  struct fid& about_;
  ibv_event_type last_ = IBV_EVENT_PORT_ACTIVE;
  std::optional<Ticker> ticker_;
};

}  // namespace weft::verbs
