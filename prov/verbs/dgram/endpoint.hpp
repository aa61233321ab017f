#pragma once

#include "prov/verbs/dgram/routes.hpp"
#include "prov/verbs/dgram/shared_rx.hpp"
#include "prov/verbs/direct_endpoint.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::dgram {

// FI_EP_DGRAM: one UD queue pair, under the domain's lock. Datagrams are copied through the
// endpoint's own buffers. That costs less than registering the application's, hides the routing
// header, and keeps a short receive from breaking the queue pair. The control path is in
// endpoint.cpp, and the data path in transfers.cpp.
class Endpoint final : public DirectEndpoint, private Receiver {
 public:
  static constexpr bool kTagged = false;

  Endpoint(Domain& domain, const fi_info& info, void* context);
  ~Endpoint();
  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size) const {
    return get_common_option(level, name, value, size);
  }
  Status set_option(int level, int name, const void* value, size_t size) {
    return set_common_option(level, name, value, size);
  }
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size) const;
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Endpoint>(name, flags, table);
  }
  fi_weft_counters counters() noexcept;

  Status send(Held& held, const Transfer& transfer);
  Status receive(Held& held, const Transfer& transfer);
  Status cancel(Held& held, void* user) { return matcher().cancel(held, user); }

 private:
  Matcher& matcher() noexcept { return shared_ ? shared_->matcher() : own_matcher_; }
  std::byte* slot(size_t index) const noexcept { return memory_.data() + index * slot_size_; }
  DomainEngine::CqDemand cq_demand() const noexcept {
    return {send_depth_ + receive_buffers_.size()};
  }

  void enable();
  void create_qp(Held& held);
  void destroy_qp(Held& held) noexcept;
  void fill_in(stat_wire::Answer& answer) override;
  void list_waits(Held& held) override;

  void post(Held& held, Context& send) noexcept;
  void flush(Held& held) override;
  void repost(ReceiveBuffer& buffer) noexcept;
  void on_completion(Held& held, const ibv_wc& completion) override;
  void deliver(Held& held, Context& receive, ReceiveBuffer& buffer) noexcept override;
  void complete_receive(Held& held, Context& receive) noexcept override { complete(held, receive); }
  void complete(Held& held, Context& context, int device_error = 0) noexcept;
  void on_qp_error(Held& held) noexcept;
  [[gnu::cold]] static Status refuse_broken();

  size_t send_depth_;
  size_t slot_size_;
  std::vector<ReceiveBuffer> receive_buffers_;
  Mapping memory_;  // A slot for each place in the send queue, then one for each receive buffer.
  Handle<ibv_mr> region_;
  Use<Av> av_;
  Use<SharedRx> shared_;
  Resolver resolver_;
  Routes routes_;
  ibv_cq* cq_ = nullptr;
  ibv_qp* qp_ = nullptr;
  bool broken_ = false;  // The queue pair is in the error state.
  SendQueue sends_;
  // Sends that wait for a route or for room in the send queue. Context::source is their Route.
  List<Context> backlog_;
  size_t backlog_size_ = 0;
  Matcher own_matcher_;
};

}  // namespace weft::verbs::dgram
