#pragma once

#include "prov/verbs/dgram/mailbox.hpp"
#include "prov/verbs/dgram/routes.hpp"
#include "prov/verbs/direct_endpoint.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::dgram {

// FI_EP_DGRAM: one UD queue pair, under the domain's Progress. Datagrams are copied through our own
// buffers. That costs less than registering the application's, hides the routing header, and keeps
// a short receive from breaking the queue pair.
class Endpoint final : public DirectEndpoint {
 public:
  static constexpr bool kTagged = false;

  // endpoint.cpp: setting up and tearing down
  Endpoint(Domain& domain, const fi_info& info, void* context);
  ~Endpoint();
  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size) const {
    return get_limit(level, name, value, size);
  }
  Status set_option(int level, int name, const void* value, size_t size) {
    return set_limit(level, name, value, size);
  }
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size) const;
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Endpoint>(name, flags, table);
  }
  fi_weft_counters counters() noexcept;
  void list_waits(Held& held);

  // transfers.cpp
  Status send(Held& held, const Transfer& transfer);
  Status receive(Held& held, const Transfer& transfer);
  Status cancel(Held& held, void* user) { return mailbox().cancel(held, user); }
  void on_completion(Held& held, const ibv_wc& completion);
  // Posts the sends that were waiting for a route or for room.
  void tend(Held& held);
  void deliver(Held& held, Context& receive, Arrival& arrival) noexcept;
  void finish(Held& held, Context& context, int device_error = 0) noexcept;

 private:
  void fill_in(stat_wire::Answer& answer) override;
  Mailbox& mailbox() noexcept { return shared_ ? shared_->mailbox() : own_mailbox_; }
  std::byte* buffer(size_t index) const noexcept { return memory_.data() + index * stride_; }

  void enable();
  void create_qp(Held& held);
  void destroy_qp(Held& held) noexcept;
  void start_reporting();

  void post(Held& held, Context& send) noexcept;
  void repost(Arrival& arrival) noexcept;
  void break_down(Held& held) noexcept;
  [[gnu::cold]] static Status refuse_broken();

  size_t send_depth_;
  size_t stride_;
  std::vector<Arrival> arrivals_;
  Mapping memory_;  // a buffer for each place in the send queue, then one for each arrival
  Handle<ibv_mr> region_;
  Use<Av> av_;
  Use<SharedRx> shared_;
  Resolver resolver_;
  Routes routes_;
  ibv_cq* cq_ = nullptr;
  ibv_qp* qp_ = nullptr;
  bool broken_ = false;  // the queue pair is in the error state
  SendQueue sends_;
  List<Context> backlog_;  // each has its Route as its source
  size_t backlog_size_ = 0;
  Mailbox own_mailbox_;
};

}  // namespace weft::verbs::dgram
