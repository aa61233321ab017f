#pragma once

#include "core/endpoint_base.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs {

// What MSG and DGRAM endpoints share: the domain's engine polls for them, and `weft stat` sees
// them.
class DirectEndpoint : public EndpointBase, public Observed {
 public:
  Progress& progress() noexcept { return engine_.shared_progress(); }

 protected:
  DirectEndpoint(Domain& domain, const fi_info& info, fi_ops& common_ops, void* context)
      : EndpointBase(domain, info, common_ops, context), engine_(domain.engine()) {}
  ~DirectEndpoint() = default;

  Domain& domain() const noexcept { return static_cast<Domain&>(*domain_); }
  std::mutex& cm_mutex() const noexcept { return domain().fabric().cm().mutex(); }
  const Device& device() const noexcept { return domain().rails()[0].device; }

  void start_reporting() {
    progress().with_lock([this](Held& /*held*/) {
      tx_sinks_ = tx_.sinks();
      rx_sinks_ = rx_.sinks();
    });
    for (Waitable* waitable : waitables()) waitable->add(engine_);
  }

  // The derived class must be whole from the first of these to the second.
  void show_to_stat() {
    const std::lock_guard guard(cm_mutex());
    domain().fabric().cm().stat().add(*this);
  }
  void hide_from_stat() noexcept {
    const std::lock_guard guard(cm_mutex());
    domain().fabric().cm().stat().remove(*this);
  }
  void ask_for_waits() noexcept override { engine_.ask_for_waits(); }
  fi_weft_counters common_counters() const noexcept {
    fi_weft_counters counters = load_relaxed(counters_);
    domain().rails()[0].cache().add_statistics(counters);
    return counters;
  }
  // Those of no operations are left out.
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
};

}  // namespace weft::verbs
