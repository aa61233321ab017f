#pragma once

#include <chrono>

#include "softverbs/backlog.hpp"
#include "softverbs/cq.hpp"
#include "softverbs/limits.hpp"
#include "softverbs/transmitter.hpp"
#include "util/deadline.hpp"
#include "util/ring.hpp"

namespace weft::softverbs {

// The sending half of a queue pair. A request starts when it is posted, or as soon as the peer
// has made room; it completes once the peer has consumed it; and, as on a NIC, its slot is free
// only when its own or a later completion has been polled.
// Everything here runs under the send CQ's lock.
class Sender : public ListHook<> {
 public:
  Sender(Qp& qp, Cq& cq, const ibv_qp_init_attr& init);

  void attach(Link& link) noexcept { transmitter_.outbox().attach(link); }

  // Enters RTS. A peer that is not ready, or is cut off, for `patience` (unless zero) is absent.
  void start(std::chrono::nanoseconds patience) noexcept;
  void reset() noexcept;

  uint32_t opcodes() const noexcept { return opcodes_; }  // a bit for each that it takes
  uint32_t room() const noexcept { return limits_.max_send_wr - (posted_ - freed_); }
  // Returns the errno that posting would, and sets the request's length.
  int check(const ibv_send_wr& wr, uint64_t& length) const noexcept;
  // For a checked request that was carried out elsewhere.
  void complete_at_once(const ibv_send_wr& wr, uint64_t length, ibv_wc_status status) noexcept;

  int post(ibv_send_wr* wr, ibv_send_wr** bad) noexcept;
  void advance(Caller caller) noexcept;
  // Reports what the peer has taken, and starts nothing.
  void retire_finished() noexcept;
  void free_slots(uint32_t up_to) noexcept { freed_ = up_to; }

  bool has_deferred() const noexcept { return !deferred_.empty(); }
  bool busy() const noexcept { return has_deferred() || signaled_ != 0; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Request {
    uint64_t wr_id;
    uint32_t end;  // the ring position after its last record
    uint32_t length;
    ibv_wc_opcode opcode;
    bool signaled;
  };

  void record(const ibv_send_wr& wr, uint64_t length) noexcept;
  bool has_finished(const Request& request) noexcept;
  bool is_out_of_patience() noexcept;
  void wait_out_cut() noexcept;
  bool start_now(const ibv_send_wr& wr, uint64_t length) noexcept;
  void run_deferred() noexcept;
  void retire_consumed() noexcept;
  void retire_read_last() noexcept;
  void report(const Request& request, ibv_wc_status status) noexcept;
  bool all_finished() noexcept;
  void retire_with_quirks() noexcept;
  void retire(ibv_wc_status status) noexcept;
  void fail(ibv_wc_status status) noexcept;
  void hurry_peer(Caller caller) noexcept;

  Qp& qp_;
  Cq& cq_;
  Transmitter transmitter_;
  ibv_qp_cap limits_;
  uint32_t opcodes_;
  bool signal_all_;
  bool late_;
  bool has_quirks_;
  bool started_ = false;
  Ring<Request> requests_;  // not yet complete
  Backlog deferred_;        // the newest of those, not yet fully transmitted
  uint32_t signaled_ = 0;   // among requests_
  uint32_t posted_ = 0;
  uint32_t freed_ = 0;
  uint32_t stalled_at_ = 0;
  uint32_t stalled_polls_ = 0;
  Clock::time_point next_kick_;
  std::chrono::nanoseconds patience_{};
  Deadline peer_deadline_;
};

}  // namespace weft::softverbs
