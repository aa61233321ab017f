#pragma once

#include "core/atomics.hpp"
#include "core/endpoint_base.hpp"
#include "prov/verbs/rdm/scalable.hpp"
#include "prov/verbs/rdm/shared_rx.hpp"

namespace weft::verbs::rdm {

// FI_EP_RDM as libfabric sees it, or one context of a scalable endpoint. The protocol is the
// Engine's.
class Endpoint final : public EndpointBase {
 public:
  static constexpr bool kTagged = true;

  Endpoint(Domain& domain, const fi_info& info, void* context);
  Endpoint(Scalable& parent, size_t fclass, size_t number, const fi_info& info, void* context);
  ~Endpoint();

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size);
  Status set_option(int level, int name, const void* value, size_t size);
  void set_name(void* address, size_t size) { station().set_name(address, size); }
  Status get_name(void* address, size_t* size) { return station().get_name(address, size); }
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Endpoint>(name, flags, table);
  }
  fi_weft_counters counters() noexcept { return engine_.counters(); }

  Progress& progress() noexcept { return *progress_; }

  // An engine that cannot send has no express routes.
  [[gnu::always_inline]] Connection* express_route(const Transfer& transfer) const noexcept {
    return engine_.express_route(transfer);
  }
  [[gnu::always_inline]] Status send_express(Held& held, Connection& route,
                                             const Transfer& transfer) noexcept {
    return engine_.send_express(held, route, transfer);
  }
  [[gnu::always_inline]] Status send(Held& held, const Transfer& transfer) {
    if (Connection* route = express_route(transfer)) return send_express(held, *route, transfer);
    return enabled_ && tx_.bound ? engine_.send(held, transfer) : refuse_transfer(tx_);
  }
  Status access(Held& held, const Transfer& transfer, const Access& access) {
    return enabled_ && tx_.bound ? engine_.access(held, transfer, access) : refuse_transfer(tx_);
  }
  void after_refusal(Held& held) { engine_.post_held(held); }
  size_t atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const;

  [[gnu::always_inline]] Status receive(Held& held, const Transfer& transfer) {
    if (!enabled_ || !rx_.bound || shared_) [[unlikely]] {
      return shared_ ? refuse_own_receive() : refuse_transfer(rx_);
    }
    return Engine::is_probe(transfer) ? engine_.probe(held, transfer)
                                      : engine_.receive(held, transfer);
  }
  Status cancel(Held& held, void* user) {
    return engine_.cancel(held, user,
                          (sends() ? FI_SEND : 0) | (receives() && !shared_ ? FI_RECV : 0));
  }

 private:
  Station& station() noexcept { return own_station_ ? *own_station_ : parent_->station(); }
  bool sends() const noexcept { return fid.fclass != FI_CLASS_RX_CTX; }
  bool receives() const noexcept { return fid.fclass != FI_CLASS_TX_CTX; }

  // In forms.cpp, with all that those tables instantiate.
  void install_ops() noexcept;
  Status open_alias(void* argument);

  void enable();
  void start_reporting();

  Use<SharedRx> shared_;
  Use<Scalable> parent_;
  size_t number_ = 0;
  std::unique_ptr<Station> own_station_;
  Engine& engine_;
  Progress* progress_ = &engine_.lock();
  std::vector<Waitable*> drivers_;
};

}  // namespace weft::verbs::rdm
