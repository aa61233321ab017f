#pragma once

#include "softverbs/cq.hpp"
#include "softverbs/datagram.hpp"
#include "softverbs/extended.hpp"
#include "softverbs/extensible.hpp"
#include "softverbs/pairing.hpp"
#include "softverbs/quirks.hpp"
#include "softverbs/receiver.hpp"
#include "softverbs/sender.hpp"

namespace weft::softverbs {

// An RC or UD queue pair. Its two halves are under different locks when its CQs differ, and meet
// only in the `failed` flag. Its state and attributes are under the device's mutex.
class alignas(kCacheLine) Qp : public Extensible<ibv_qp, ibv_qp_ex> {
 public:
  Qp(Pd& domain, const ibv_qp_init_attr& init);
  ~Qp();

  Sender& sender() noexcept { return sender_; }
  Receiver& receiver() noexcept { return receiver_; }
  Pairing& pairing() noexcept { return pairing_; }
  uint32_t receive_member() const noexcept { return receive_member_; }
  QpInfo info() const noexcept;

  [[gnu::always_inline]] int post_send(ibv_send_wr* wr, ibv_send_wr** bad) noexcept {
    if (posts_singly_) [[unlikely]] {
      return post_singly(wr, bad);
    }
    const std::lock_guard guard(send_side().lock());
    return sender_.post(wr, bad);
  }
  // Whether post_send() would take the whole chain.
  int check_all(const ibv_send_wr* wr) noexcept;
  int post_receive(ibv_recv_wr* wr, ibv_recv_wr** bad) noexcept;

  // These take the device's mutex. modify() is for the connection manager, and checks nothing.
  int modify_checked(const ibv_qp_attr& attr, int mask) noexcept;
  int modify(const ibv_qp_attr& attr, int mask) noexcept;
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init) noexcept;

  bool failed() const noexcept { return failed_.load(std::memory_order_relaxed); }
  // Enters the error state. Each half flushes when it is next advanced. Any thread, any lock.
  void fail() noexcept;

  // These take the CQs' locks in turn.
  void advance() noexcept;
  void fail_and_flush() noexcept;

  // And these are called under the device's mutex too.
  void set_retries(uint8_t count, uint8_t rnr_count) noexcept {
    attr_.retry_cnt = count % 8;
    attr_.rnr_retry = rnr_count % 8;
  }
  void connect(std::shared_ptr<Link> link) noexcept;  // straight to RTS
  void deliver(const Datagram::Header& header, Bytes payload) noexcept;

  std::unique_ptr<RequestBuilder> builder;  // null without the extended interface

 private:
  Cq& send_side() const noexcept { return static_cast<Cq&>(*send_cq); }
  Cq& receive_side() const noexcept { return static_cast<Cq&>(*recv_cq); }
  ReceiveQueue& receives() noexcept;
  Pd& receive_domain() const noexcept;

  void join_cqs();
  void leave_cqs() noexcept;
  void apply(const ibv_qp_attr& attr, int mask, std::unique_lock<std::mutex>& guard);
  void attach(std::shared_ptr<Link> link) noexcept;
  void publish_attributes() noexcept;
  void start_sending() noexcept;
  void reset();

  int post_singly(ibv_send_wr* wr, ibv_send_wr** bad) noexcept;
  int post_connected(QuirkyPost& post) noexcept;
  int post_datagram(const ibv_send_wr& wr) noexcept;
  ibv_wc_status send_datagram(const ibv_send_wr& wr, uint64_t length) noexcept;

  Device& device_;
  std::array<Use<Users>, 4> uses_;
  LockedMemory locked_;
  bool posts_singly_ = qp_type == IBV_QPT_UD || profile().has_quirks;
  std::atomic<bool> failed_{false};
  std::atomic<bool> initialized_{false};
  uint32_t send_member_ = 0;
  uint32_t receive_member_ = 0;
  std::shared_ptr<Link> link_;
  std::shared_ptr<Link> far_end_;  // of link_, where a queue pair connected to itself receives
  ReceiveQueue own_receives_;
  Sender sender_;
  Receiver receiver_;
  Pairing pairing_;
  ibv_qp_init_attr init_;
  ibv_qp_attr attr_;
  std::mutex datagram_turn_;
};

}  // namespace weft::softverbs
