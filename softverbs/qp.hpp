#pragma once

#include <optional>

#include "softverbs/cq.hpp"
#include "softverbs/receiver.hpp"
#include "softverbs/sender.hpp"

namespace weft::softverbs {

// A reliable connected queue pair. Its two halves are under different locks when its CQs differ,
// and meet only in the `failed` flag.
class Qp : public ibv_qp {
 public:
  Qp(Pd& domain, const ibv_qp_init_attr& init);
  ~Qp();

  Sender& sender() noexcept { return sender_; }
  Receiver& receiver() noexcept { return receiver_; }
  uint32_t receive_member() const noexcept { return receive_member_; }
  QpInfo info() const noexcept;

  int post_send(ibv_send_wr* wr, ibv_send_wr** bad) noexcept {
    const std::lock_guard guard(send_side().lock());
    return sender_.post(wr, bad);
  }
  int post_receive(ibv_recv_wr* wr, ibv_recv_wr** bad) noexcept;
  int modify(const ibv_qp_attr& attr, int mask) noexcept;

  bool failed() const noexcept { return failed_.load(std::memory_order_relaxed); }
  // Enters the error state. Each half flushes when it is next advanced. Any thread, any lock.
  void fail() noexcept;

  // These take the CQs' locks in turn.
  void connect(std::shared_ptr<Link> link) noexcept;  // under the device's mutex
  void advance() noexcept;
  void fail_and_flush() noexcept;

 private:
  Cq& send_side() const noexcept { return static_cast<Cq&>(*send_cq); }
  Cq& receive_side() const noexcept { return static_cast<Cq&>(*recv_cq); }

  Device& device_;
  std::array<Use<Users>, 4> uses_;
  std::atomic<bool> failed_{false};
  std::atomic<bool> initialized_{false};
  uint32_t send_member_ = 0;
  uint32_t receive_member_ = 0;
  std::shared_ptr<Link> link_;
  ReceiveQueue own_receives_;
  Sender sender_;
  Receiver receiver_;
};

}  // namespace weft::softverbs
