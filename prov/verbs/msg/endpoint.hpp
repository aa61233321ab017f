#pragma once

#include <rdma/fi_rma.h>

#include "prov/verbs/endpoint_base.hpp"
#include "prov/verbs/msg/connection_data.hpp"
#include "prov/verbs/msg/shared_rx.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::msg {

// FI_EP_MSG: one RC queue pair, whose work requests are the application's operations.
// The queues are under the domain's Progress. The id is under the CmService's mutex, as are changes
// of state, which the data path only reads.
class Endpoint final : public EndpointBase, private CmHandler {
 public:
  // endpoint.cpp: setting up and tearing down
  Endpoint(Domain& domain, const fi_info& info, void* context);
  ~Endpoint();
  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  void shutdown(uint64_t flags);

  // connection.cpp
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size);
  Status get_peer(void* address, size_t* size);
  Status connect(const void* address, const void* data, size_t size);
  void accept(const void* data, size_t size);

  // transfers.cpp
  Progress& progress() noexcept { return engine_.progress(); }
  Status send(Held& held, const Transfer& transfer);
  Status receive(Held& held, const Transfer& transfer);
  Status access_remote(Held& held, const Transfer& transfer, uint64_t address, uint64_t key);
  void on_completion(Held& held, const ibv_wc& completion);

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

  std::mutex& cm_mutex() const noexcept { return domain_->fabric().cm().mutex(); }
  const Device& device() const noexcept { return domain_->rails()[0].device; }
  ReceiveQueue& receives() noexcept { return shared_ ? shared_->queue() : own_receives_; }

  void adopt_handle(struct fid* handle);
  void enable();
  void create_qp(Held& held);
  void linger();
  void destroy_qp(Held& held);

  void bind_address(const Address& address);
  void require_state(State state, const char* otherwise) const;
  void on_event(const CmEvent& event) override;
  void on_connecting_event(const CmEvent& event);
  void fail_connection(Status status, int device_error, Bytes data);

  Status post(Held& held, const Transfer& transfer, ibv_send_wr& request);
  void on_receive(Held& held, const ibv_wc& completion);
  void finish(Held& held, Context& context, int device_error = 0) noexcept;

  Engine& engine_;
  ibv_qp* qp_ = nullptr;
  std::atomic<State> state_{State::kIdle};
  bool closing_ = false;
  SendQueue sends_;
  ReceiveQueue own_receives_;
  Use<SharedRx> shared_;
  Engine::Demand demand_;
  ConnectionData greeting_;
  CmId id_;
};

extern fi_ops_cm endpoint_cm_ops;
extern fi_ops_msg endpoint_msg_ops;
extern fi_ops_rma endpoint_rma_ops;

}  // namespace weft::verbs::msg
