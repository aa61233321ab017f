#pragma once

#include "softverbs/datagram.hpp"
#include "softverbs/link.hpp"
#include "softverbs/receive_queue.hpp"
#include "util/deadline.hpp"

namespace weft::softverbs {

class Cq;
class Qp;

// The receiving half of a queue pair: it moves records from the peer's ring into posted
// receives. A record with no receive to go to waits in the ring, for as long as RNR retry would.
// Everything here runs under the receive CQ's lock.
class Receiver {
 public:
  Receiver(Qp& qp, Cq& cq, ReceiveQueue& queue, Pd& pd) noexcept;

  Qp& qp() const noexcept { return qp_; }
  void attach(Link& link) noexcept;

  bool has_mail() const noexcept { return next_->holds(position_); }
  void advance() noexcept;
  void receive_datagram(const Datagram::Header& header, Bytes payload) noexcept;

  bool hot() const noexcept { return hot_; }
  void set_hot(bool hot) noexcept;
  // Whether it has been hot since the last call.
  bool take_recent_heat() noexcept { return std::exchange(was_hot_, hot_); }
  bool idle_since_last_asked() noexcept {
    return std::exchange(position_when_asked_, position_) == position_;
  }

 private:
  enum class Outcome { kConsumed, kNoReceive, kRefused, kSenderGaveUp };

  void consume_batch(uint32_t limit) noexcept;
  void report_consumed() noexcept;
  Outcome consume(const Slot& slot) noexcept;
  Outcome receive_send(const Slot& slot) noexcept;
  Outcome receive_write_notice(const Slot& slot) noexcept;
  Outcome serve(const Slot& slot, uint32_t access) noexcept;
  Outcome wait_for_receive() noexcept;
  void flush() noexcept;
  std::byte* next_chunk(uint32_t length) noexcept;
  void complete(const Slot& slot, ibv_wc_opcode opcode, uint64_t length) noexcept;
  void fail_receive(ibv_wc_status status) noexcept;
  Outcome refuse(ibv_wc_status for_sender) noexcept;
  Outcome refuse_unnoticed(ibv_wc_status for_sender) noexcept;
  void stop() noexcept;

  const Slot* next_;  // a slot that never fills, before attach() and after stop()
  uint32_t position_ = 0;
  uint32_t data_position_ = 0;
  uint32_t position_when_asked_ = 0;
  bool hot_ = false;
  bool was_hot_ = false;
  bool receiving_ = false;  // `current_` is taken, and holds `received_` bytes
  uint64_t received_ = 0;
  Qp& qp_;
  Cq& cq_;
  ReceiveQueue& queue_;
  NodeSegment& node_;
  uint32_t queue_pd_;
  Link* link_ = nullptr;
  Lane* own_ = nullptr;
  Lane* peer_ = nullptr;
  Receive current_{};
  bool flushed_ = false;
  uint32_t waiting_at_ = 0;  // the position plus one of the record that `rnr_deadline_` is for
  Deadline rnr_deadline_;
};

}  // namespace weft::softverbs
