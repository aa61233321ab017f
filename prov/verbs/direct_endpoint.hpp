#pragma once

#include "core/endpoint_base.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs {

// The base of MSG and DGRAM endpoints, each of which maps directly onto one queue pair. The
// domain's engine polls for them, and `weft stat` can inspect them.
class DirectEndpoint : public EndpointBase, public Observed, protected DomainEngine::Client {
 public:
  Progress& progress() noexcept { return engine_.shared_progress(); }

 protected:
  DirectEndpoint(Domain& domain, const fi_info& info, fi_ops& common_ops, void* context)
      : EndpointBase(domain, info, common_ops, context), engine_(domain.engine()) {}
  ~DirectEndpoint() = default;

  Domain& domain() const noexcept { return static_cast<Domain&>(*domain_); }
  const Device& device() const noexcept { return domain().protection().device; }

  // Sends completions to the bound CQs and counters, and has reading those poll the engine.
  void start_reporting() {
    progress().with_lock([this](Held& /*held*/) {
      tx_sinks_ = tx_.sinks();
      rx_sinks_ = rx_.sinks();
    });
    for (Waitable* waitable : waitables()) waitable->add(engine_);
  }

  // Between these two calls the connection thread may call fill_in(), so the derived class must be
  // fully constructed.
  void register_for_stat() {
    const std::lock_guard guard(cm_service().mutex());
    cm_service().stat().add(*this);
  }
  void unregister_from_stat() noexcept {
    const std::lock_guard guard(cm_service().mutex());
    cm_service().stat().remove(*this);
  }
  void ask_for_waits() noexcept override { engine_.schedule_wait_listing(); }
  fi_weft_counters common_counters() const noexcept {
    fi_weft_counters counters = load_relaxed(counters_);
    domain().protection().cache().add_statistics(counters);
    return counters;
  }
  // Publishes the endpoint's waits, leaving out the kinds whose count is zero.
  void set_waits_for(const std::string& peer,
                     std::initializer_list<std::pair<Wait::Kind, size_t>> counts) {
    std::vector<Wait> waits;
    for (const auto& [kind, count] : counts) {
      if (count != 0) waits.push_back({stat_wire::name_of(peer), kind, 0, count});
    }
    set_waits(std::move(waits));
  }

  DomainEngine& engine_;
  Sinks tx_sinks_;
  Sinks rx_sinks_;
  fi_weft_counters counters_{};

 private:
  CmService& cm_service() const noexcept { return domain().fabric().cm(); }
};

}  // namespace weft::verbs
