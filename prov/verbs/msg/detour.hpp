#pragma once

#include "prov/verbs/msg/connection.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::msg {

// The operation of an endpoint that needs the domain's relay. The send queue takes no other until
// it has ended, so that nothing overtakes it. Either the relay carries it, or it is a write of the
// NIC's that the relay follows up.
//
// CQ data that takes a receive comes last, on the connection, in a write of no bytes. The target
// has the true length from the relay's notice, whose data is that write's number among its like.
class Detour {
 public:
  Detour(Domain& domain, Connection& connection, SendQueue& sends) noexcept
      : domain_(domain), connection_(connection), sends_(sends) {}

  // The send queue must be empty for one that is carried, and have room for two requests otherwise.
  // The operation is then at the back of with_relay(), or of the send queue's.
  Status begin(Held& held, const Transfer& transfer, const Access& access);
  bool is_of(const Context& operation) const noexcept { return &operation == operation_; }
  // For its write, when that leaves the send queue. False if that is the end of it.
  bool follow_up() noexcept;
  // The operation, with its status and what it has fetched, if the relay has just ended it.
  Context* take_ended() noexcept;
  // Leaves the operation to the send queue, to be abandoned with the rest.
  void give_up() noexcept;

  // For each other write of no bytes with CQ data, and for each of the peer's. The second gives the
  // length of the relayed write that it stands for, if any.
  void on_empty_write_sent() noexcept { ++empty_writes_sent_; }
  std::optional<size_t> on_empty_write_received() noexcept;

  bool is_with_relay() const noexcept { return !with_relay_.empty(); }
  List<Context>& with_relay() noexcept { return with_relay_; }
  bool changes_target() const noexcept {
    return operation_ != nullptr && (operation_->flags & (FI_ATOMIC | FI_WRITE)) != 0;
  }

 private:
  Status post_write(Context& write, const Transfer& transfer);
  void end() noexcept;
  void end_connection_over(Status failure) noexcept;

  Domain& domain_;
  Connection& connection_;
  SendQueue& sends_;
  Context* operation_ = nullptr;
  std::shared_ptr<Relay::Job> job_;
  List<Context> with_relay_;
  uint32_t empty_writes_sent_ = 0;
  uint32_t empty_writes_received_ = 0;
};

}  // namespace weft::verbs::msg
