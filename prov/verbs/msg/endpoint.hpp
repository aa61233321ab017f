#pragma once

#include "core/atomics.hpp"
#include "prov/verbs/direct_endpoint.hpp"
#include "prov/verbs/msg/connection_data.hpp"
#include "prov/verbs/msg/shared_rx.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::msg {

// FI_EP_MSG: one RC queue pair, whose work requests are the application's operations.
// The queues are under the domain's Progress. The id is under the CmService's mutex, as are changes
// of state, which the data path only reads.
class Endpoint final : public DirectEndpoint, private CmHandler {
 public:
  static constexpr bool kTagged = false;

  // endpoint.cpp: setting up and tearing down
  Endpoint(Domain& domain, const fi_info& info, void* context);
  ~Endpoint();
  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size) const;
  Status set_option(int level, int name, const void* value, size_t size) {
    return set_limit(level, name, value, size);
  }
  void shutdown(uint64_t flags);
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Endpoint>(name, flags, table);
  }
  fi_weft_counters counters() noexcept;
  void list_waits(Held& held);

  // connection.cpp
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size);
  Status get_peer(void* address, size_t* size);
  Status connect(const void* address, const void* data, size_t size);
  void accept(const void* data, size_t size);

  // transfers.cpp
  Status send(Held& held, const Transfer& transfer);
  Status receive(Held& held, const Transfer& transfer);
  Status access(Held& held, const Transfer& transfer, const Access& access);
  void on_completion(Held& held, const ibv_wc& completion);
  void keep_alive(Held& held);

  // atomics.cpp
  size_t atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const;

 private:
  enum class State {
    kIdle,
    kRequested,
    kConnecting,
    kAccepting,
    kConnected,
    kShuttingDown,
    kEnded
  };

  void fill_in(stat_wire::Answer& answer) override;
  ReceiveQueue& receives() noexcept { return shared_ ? shared_->queue() : own_receives_; }

  void install_transfer_ops() noexcept;
  void adopt_handle(struct fid* handle);
  void enable();
  void start_reporting();
  void create_qp(Held& held);
  void linger();
  void destroy_qp(Held& held);

  void bind_address(const Address& address);
  void require_state(State state, const char* otherwise) const;
  void on_event(const CmEvent& event) override;
  void limit_waiting();
  void end_connection();
  void on_connecting_event(const CmEvent& event);
  void fail_connection(Status status, int device_error, Bytes data);

  Status make_room(Held& held, size_t requests);
  bool needs_receipt(uint64_t flags) const noexcept;
  Status post(Held& held, const Transfer& transfer, ibv_send_wr& request, fi_weft_traffic& traffic);
  Status launch(Held& held, Context& context, ibv_send_wr& request, unsigned flags, bool receipt);
  void on_receive(Held& held, const ibv_wc& completion);
  void finish(Held& held, Context& context, int device_error = 0) noexcept;

  void open_results(size_t depth);
  Status start_atomic(Held& held, const Transfer& transfer, const Access& access);

  ibv_qp* qp_ = nullptr;
  std::atomic<State> state_{State::kIdle};
  SendQueue sends_;
  ReceiveQueue own_receives_;
  Use<SharedRx> shared_;
  DomainEngine::Demand demand_;
  std::vector<uint64_t> results_;
  Handle<ibv_mr> results_region_;
  ConnectionData greeting_;
  CmId id_;
};

extern fi_ops_cm endpoint_cm_ops;

}  // namespace weft::verbs::msg
