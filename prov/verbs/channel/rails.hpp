#pragma once

#include <deque>

#include "core/log.hpp"
#include "prov/verbs/channel/rail.hpp"
#include "prov/verbs/completion_channel.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs::channel {

// A channel's rails, by the places of their ports in the domain. Only the first is there from the
// start, so a port that no peer is reached by pins nothing.
class Rails {
 public:
  explicit Rails(const Domain& domain) : domain_(domain) {
    for (const ChosenPort& port : domain.ports()) {
      Slot& slot = slots_.emplace_back();
      const auto prepare = [&] { slot.wakeup.emplace(*port.interface.device); };
      slots_.size() == 1 ? prepare() : static_cast<void>(attempt(prepare));
    }
    open(0);
  }

  size_t count() const noexcept { return slots_.size(); }
  Rail& home() const noexcept { return *slots_.front().rail; }
  // False if its device had failed when the channel was made.
  bool can_open(size_t port) const noexcept { return slots_[port].wakeup.has_value(); }
  // Null if it has not been opened. Any thread may ask.
  Rail* find(size_t port) const noexcept { return slots_[port].opened; }
  // Under the CmService's mutex.
  Rail& open(size_t port) {
    Slot& slot = slots_[port];
    if (!slot.wakeup) throw Error{Status::kNoDevice};
    if (!slot.rail) {
      slot.rail =
          std::make_unique<Rail>(domain_.protection(port), domain_.settings(), slot.wakeup->get());
      slot.opened = slot.rail.get();
    }
    return *slot.rail;
  }

  // As those of rdm::Channel.
  std::vector<int> descriptors() const {
    std::vector<int> all;
    for (const Slot& slot : slots_) {
      if (slot.wakeup) all.push_back(slot.wakeup->fd());
    }
    return all;
  }
  void arm() noexcept {
    for (Slot& slot : slots_) {
      if (const Rail* rail = slot.opened) slot.wakeup->clear(), rail->request_events();
    }
  }

 private:
  struct Slot {
    std::optional<CompletionChannel> wakeup;
    std::unique_ptr<Rail> rail;
    std::atomic<Rail*> opened{nullptr};
  };

  const Domain& domain_;
  std::deque<Slot> slots_;
};

}  // namespace weft::verbs::channel
