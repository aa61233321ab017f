#pragma once

#include "core/atomics.hpp"
#include "prov/verbs/direct_endpoint.hpp"
#include "prov/verbs/msg/atomics.hpp"
#include "prov/verbs/msg/connection.hpp"
#include "prov/verbs/msg/detour.hpp"
#include "prov/verbs/msg/shared_rx.hpp"

namespace weft::verbs::msg {

// FI_EP_MSG: one RC queue pair, whose work requests are the application's operations. Its queues
// are under the domain's lock. The control path is in endpoint.cpp, and the data path in
// transfers.cpp.
class Endpoint final : public DirectEndpoint {
 public:
  static constexpr bool kTagged = false;

  Endpoint(Domain& domain, const fi_info& info, void* context);
  Status before_close();
  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size) const;
  Status set_option(int level, int name, const void* value, size_t size) {
    return set_common_option(level, name, value, size);
  }
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Endpoint>(name, flags, table);
  }
  fi_weft_counters counters() noexcept;
  size_t atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const;

  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size);
  Status get_peer(void* address, size_t* size);
  Status connect(const void* address, const void* data, size_t size);
  void accept(const void* data, size_t size);
  Status shutdown(uint64_t flags);

  Status send(Held& held, const Transfer& transfer);
  Status receive(Held& held, const Transfer& transfer);
  Status send_any(Held& held, const Transfer& transfer);
  Status receive_any(Held& held, const Transfer& transfer);
  Status access(Held& held, const Transfer& transfer, const Access& access);

 private:
  ReceiveQueue& receives() noexcept { return shared_ ? shared_->queue() : own_receives_; }

  void enable();
  void create_qp(Held& held);
  Status disconnect();
  void destroy_qp(Held& held);
  void fill_in(stat_wire::Answer& answer) override;
  void list_waits(Held& held) override;

  void install_transfer_ops() noexcept;
  Status check_send_room(Held& held, int64_t requests);
  Status check_cq_data(const Transfer& transfer) const;
  bool needs_receipt(uint64_t flags) const noexcept;
  Status post_any(Held& held, const Transfer& transfer, const Access* access);
  Status post_access(Held& held, const Transfer& transfer, const Access& access);
  Status post_relayed(Held& held, const Transfer& transfer, const Access& access);
  Status post_transfer(Held& held, const Transfer& transfer, ibv_send_wr& request,
                       fi_weft_traffic& traffic, const Segment& read_back = {});
  Status post_atomic(Held& held, const Transfer& transfer, const Access& access,
                     const Segment& read_back);
  Status post_request(Held& held, Context& context, ibv_send_wr& request, unsigned flags,
                      bool receipt, const Segment& read_back = {});
  Status post_receipt(Held& held, const Segment& read_back) noexcept;
  void flush(Held& held) override;
  void keep_alive(Held& held) override;
  // Several drivers never flush what is posted once the connection has broken. A relayed
  // operation ends by itself.
  bool is_stranded() const noexcept override {
    return connection_.has_settled() && !detour_.is_with_relay() &&
           (sends_.awaits_any() || own_receives_.count() != 0);
  }
  void reap(Held& held) override { destroy_qp(held); }
  void on_completion(Held& held, const ibv_wc& completion) override;
  void on_receive(Held& held, const ibv_wc& completion);
  void on_device_write(Context& entry);
  void complete(Held& held, Context& context, int device_error = 0) noexcept;

  ibv_qp* qp_ = nullptr;  // The connection owns it.
  uint32_t qp_number_ = 0;
  SendQueue sends_;
  uint64_t last_taken_for_done_ = 0;  // the last request that is complete before it arrives
  ReceiveQueue own_receives_;
  Use<SharedRx> shared_;
  DomainEngine::CqDemand cq_demand_;
  std::optional<DeviceAtomics> atomics_;
  Connection connection_;
  Detour detour_{domain(), connection_, sends_};
};

}  // namespace weft::verbs::msg
