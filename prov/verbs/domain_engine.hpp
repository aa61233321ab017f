#pragma once

#include <list>
#include <map>
#include <optional>

#include "core/progress.hpp"
#include "core/progress_source.hpp"
#include "prov/verbs/completion_channel.hpp"
#include "prov/verbs/protection.hpp"
#include "prov/verbs/ticker.hpp"
#include "util/id_map.hpp"

namespace weft::verbs {

namespace msg {
class Endpoint;
}
namespace dgram {
class Endpoint;
}

// Polls for all the MSG and DGRAM endpoints of a domain, under the domain's Progress. They share as
// few device CQs as their queues fit in, so an empty poll does not grow with their number, and none
// can overrun whatever size the application gave its own CQs.
class DomainEngine final : public ProgressSource {
 public:
  // The completions that one endpoint can have waiting. A shared queue counts once in each CQ.
  struct Demand {
    size_t own = 0;
    const void* shared_queue = nullptr;
    size_t shared = 0;
  };

  DomainEngine(const Protection& rail, LockKind lock)
      : device_(rail.device), cache_(rail.cache()), channel_(device_), progress_(lock) {
    add_descriptor(channel_.fd());
  }

  Progress& shared_progress() noexcept { return progress_; }
  void progress() override;

  // Returns whether there was anything.
  bool poll(Held& held);
  void drain(Held& held);

  ibv_cq* reserve(Held& held, const Demand& demand);
  void release(Held& held, ibv_cq* cq, const Demand& demand) noexcept;
  IdMap<msg::Endpoint>& endpoints(Held& /*held*/) noexcept { return by_qp_number_; }
  // From the first call on, MSG endpoints get their keep-alives at this interval.
  void start_ticking(Held& held, CmService& cm, std::chrono::milliseconds interval);
  void add(Held& held, uint32_t qp_number, dgram::Endpoint& endpoint);
  void remove(Held& held, uint32_t qp_number, dgram::Endpoint& endpoint) noexcept;
  // The next poll will tend the DGRAM endpoints. Any thread may ask.
  void ask_for_tending() noexcept { must_tend_ = true; }
  // The same, for every endpoint to list its waits.
  void ask_for_waits() noexcept;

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

  bool rearm_and_poll() override;
  bool poll_cqs(Held& held);
  void dispatch(Held& held, const ibv_wc& completion);

  const Device& device_;
  RegistrationCache& cache_;
  CompletionChannel channel_;
  Progress progress_;
  std::list<DeviceCq> cqs_;
  IdMap<msg::Endpoint> by_qp_number_;
  IdMap<dgram::Endpoint> datagrams_by_qp_number_;
  std::vector<dgram::Endpoint*> datagram_endpoints_;
  std::atomic<bool> must_tend_{false};
  std::atomic<bool> tick_due_{false};
  std::atomic<bool> waits_due_{false};
  std::optional<Ticker> ticker_;
};

}  // namespace weft::verbs
