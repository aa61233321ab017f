#pragma once

#include "core/atomics.hpp"
#include "core/endpoint_base.hpp"
#include "core/hints.hpp"
#include "core/hmem/transfer.hpp"
#include "prov/rdm/collective/collectives.hpp"
#include "prov/rdm/endpoint_group.hpp"
#include "prov/rdm/shared_rx.hpp"
#include "prov/rdm/transmitter.hpp"

namespace weft::rdm {

// FI_EP_RDM as libfabric sees it, or one context of a scalable endpoint: the fi_* entries and the
// options.
class Endpoint final : public EndpointBase {
 public:
  static constexpr bool kTagged = true;

  Endpoint(DomainBase& domain, OpenTransport open_transport, const fi_info& info, void* context);
  Endpoint(Users& parent, EndpointGroup& group, size_t fclass, size_t number, const fi_info& info,
           void* context);
  ~Endpoint();
  Status before_close() noexcept;

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size);
  Status set_option(int level, int name, const void* value, size_t size);
  void set_name(void* address, size_t size) { group_.set_name(address, size); }
  Status get_name(void* address, size_t* size) { return group_.get_name(address, size); }
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Endpoint>(name, flags, table);
  }
  fi_weft_counters counters() noexcept { return worker_.counters(); }

  Progress& progress() noexcept { return *progress_; }
  // See the Engine. Call it before the endpoint is enabled.
  void serve_behind(Gate& gate, hmem::Memory* devices) noexcept {
    worker_.engine().serve_behind(gate, devices);
  }

  // It finds no peer unless the endpoint is enabled and can send.
  [[gnu::always_inline]] bool send_at_once(Held& held, const Transfer& transfer) noexcept {
    return transmitter_.send_at_once(held, transfer);
  }
  [[gnu::always_inline]] Status send(Held& held, const Transfer& transfer) {
    if (send_at_once(held, transfer)) return Status::kOk;
    return enabled_ && tx_.bound ? transmitter_.send(held, transfer) : refuse_transfer(tx_);
  }
  Status access(Held& held, Transfer transfer, const Access& access) {
    if (!enabled_ || !tx_.bound) return refuse_transfer(tx_);
    std::unique_ptr<hmem::Buffers> device;
    if (device_memory_ != nullptr)
      hmem::find_buffers(*device_memory_, means(), transfer, &access, device);
    return transmitter_.access(held, transfer, access);
  }
  void after_refusal(Held& held) { transmitter_.post_held(held); }
  size_t atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const;

  [[gnu::always_inline]] Status receive(Held& held, const Transfer& transfer) {
    if (!enabled_ || !rx_.bound || shared_) [[unlikely]] {
      return shared_ ? refuse_own_receive() : refuse_transfer(rx_);
    }
    return worker_.own_receiver().receive(held, &worker_.engine(), transfer);
  }
  [[gnu::always_inline]] bool receive_at_once(Held& held, const Transfer& transfer) noexcept {
    return open_receiver_ != nullptr &&
           open_receiver_->receive_at_once(held, worker_.engine(), transfer);
  }
  Status send_any(Held& held, Transfer transfer);
  Status receive_any(Held& held, Transfer transfer);
  Status cancel(Held& held, void* user);

  Status join(Held& held, const void* address, uint64_t flags, fid_mc** group, void* context);
  Status start_collective(Held& held, CollectiveCall call);

 private:
  bool sends() const noexcept { return fid.fclass != FI_CLASS_RX_CTX; }
  bool receives() const noexcept { return fid.fclass != FI_CLASS_TX_CTX; }

  // In forms.cpp, with all that those tables instantiate.
  void install_ops() noexcept;
  Status open_alias(void* argument);

  hmem::Means means() const noexcept;
  Status refuse_collective() const;
  void enable();
  void start_reporting();
  void open_receiver() noexcept;

  Use<SharedRx> shared_;
  Use<Users> parent_;  // null unless this is a context of a scalable endpoint
  size_t number_ = 0;
  std::unique_ptr<EndpointGroup> own_group_;
  EndpointGroup& group_;
  Worker& worker_ = group_.worker(number_);
  Progress* progress_ = &worker_.engine().lock();
  Receiver* open_receiver_ = nullptr;  // its own, once that takes receives
  Transmitter transmitter_{worker_.engine(),
                           std::max(info_->tx_attr->size, default_queue_size(FI_EP_RDM)),
                           group_.options().takes_descriptors};
  std::vector<Waitable*> pollers_;  // the CQs and counters that poll its engine
  std::unique_ptr<collective::Collectives> collectives_;  // with FI_COLLECTIVE, once it is enabled
};

}  // namespace weft::rdm
