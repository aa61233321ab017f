#pragma once

#include <list>

#include "core/log.hpp"
#include "prov/verbs/channel/cm_link.hpp"

namespace weft::verbs::channel {

// On iWARP the kernel makes the destruction of a queue pair wait for the answer to its request,
// which a silent peer withholds for minutes. So an attempt that is given up waits here, failed, for
// its event. Under the CmService's mutex.
class AbandonedDials {
 public:
  // Takes the attempt's queue pair and all that it uses, if it would have to wait.
  void take_from(CmLink& connection) noexcept {
    if (!std::exchange(connection.awaits_iwarp_reply, false)) return;
    static_cast<void>(attempt([&] {
      Dial& dial = dials_.emplace_back(*this);
      dial.own_receives = std::move(connection.own_receives);
      dial.handover = std::move(connection.handover);
      dial.id = std::move(connection.id);
      dial.id.set_handler(dial);
      dial.id.fail_qp();
    }));
  }

  void clear() noexcept { dials_.clear(); }

 private:
  struct Dial final : CmHandler {
    explicit Dial(AbandonedDials& of) noexcept : owner(of) {}
    void on_event(const CmEvent& /*event*/) override {
      owner.dials_.remove_if([this](const Dial& other) { return &other == this; });
    }

    AbandonedDials& owner;
    std::unique_ptr<OwnReceives> own_receives;
    std::unique_ptr<Handover> handover;
    CmId id;
  };

  std::list<Dial> dials_;
};

}  // namespace weft::verbs::channel
