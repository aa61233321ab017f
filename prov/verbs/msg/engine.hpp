#pragma once

#include <list>
#include <map>

#include "core/progress.hpp"
#include "prov/verbs/device.hpp"
#include "util/id_map.hpp"

namespace weft::verbs::msg {

class Endpoint;

// Polls for all the MSG endpoints of a domain, under the domain's Progress. They share as few
// device CQs as their queues fit in, so an empty poll does not grow with their number, and none
// can overrun whatever size the application gave its own CQs.
class Engine {
 public:
  // The completions that one endpoint can have waiting. A shared queue counts once in each CQ.
  struct Demand {
    size_t own = 0;
    const void* shared_queue = nullptr;
    size_t shared = 0;
  };

  Engine(const Device& device, LockKind lock) noexcept : device_(device), progress_(lock) {}

  Progress& progress() noexcept { return progress_; }
  void drive();

  // Returns whether there may be more.
  bool poll(Held& held);
  void drain(Held& held);

  ibv_cq* reserve(Held& held, const Demand& demand);
  void release(Held& held, ibv_cq* cq, const Demand& demand) noexcept;
  IdMap<Endpoint>& endpoints(Held& /*held*/) noexcept { return by_qp_number_; }

 private:
  struct DeviceCq {
    size_t cost(const Demand& demand) const noexcept {
      return demand.own + (sharers.contains(demand.shared_queue) ? 0 : demand.shared);
    }

    Handle<ibv_cq> handle;
    size_t room;
    std::map<const void*, size_t> sharers;  // how many endpoints use each shared queue
    bool broken = false;
  };

  const Device& device_;
  Progress progress_;
  std::list<DeviceCq> cqs_;
  IdMap<Endpoint> by_qp_number_;
};

}  // namespace weft::verbs::msg
