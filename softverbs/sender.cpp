#include "softverbs/sender.hpp"

#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

// How long a peer may leave its ring alone before its agent is woken to consume it.
constexpr std::chrono::microseconds kFirstKick{50};
constexpr std::chrono::microseconds kLaterKicks{2000};
constexpr uint32_t kPollsPerClockRead = 8;

const ibv_qp_cap& checked(const ibv_qp_cap& cap) {
  const Profile& limits = profile();
  if (cap.max_send_wr > limits.max_work_requests || cap.max_send_sge > limits.max_sges ||
      cap.max_inline_data > limits.max_inline) {
    throw_errno(EINVAL, "send queue size");
  }
  return cap;
}

uint32_t opcodes_for(ibv_qp_type type) noexcept {
  const Profile& device = profile();
  const auto when = [](bool present, auto... opcode) {
    return present ? ((1U << opcode) | ...) : 0;
  };
  const bool connected = type == IBV_QPT_RC;
  return when(true, IBV_WR_SEND) | when(device.immediates, IBV_WR_SEND_WITH_IMM) |
         when(connected, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ) |
         when(connected && device.immediates, IBV_WR_RDMA_WRITE_WITH_IMM) |
         when(connected && device.atomics, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD) |
         when(connected && device.windows, IBV_WR_LOCAL_INV, IBV_WR_BIND_MW, IBV_WR_SEND_WITH_INV);
}

// By ibv_wr_opcode.
constexpr std::array kCompletionOpcodes{
    IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND,      IBV_WC_SEND,    IBV_WC_RDMA_READ,
    IBV_WC_COMP_SWAP,  IBV_WC_FETCH_ADD,  IBV_WC_LOCAL_INV, IBV_WC_BIND_MW, IBV_WC_SEND};

}  // namespace

Sender::Sender(Qp& qp, Cq& cq, const ibv_qp_init_attr& init)
    : qp_(qp),
      cq_(cq),
      transmitter_(qp),
      limits_(checked(init.cap)),
      opcodes_(opcodes_for(init.qp_type)),
      signal_all_(init.sq_sig_all != 0),
      late_(profile().works_late),
      has_quirks_(profile().has_quirks),
      requests_(limits_.max_send_wr),
      deferred_(limits_.max_send_wr) {}

void Sender::start(std::chrono::nanoseconds patience) noexcept {
  started_ = true;
  patience_ = patience;
}

void Sender::reset() noexcept {
  while (!requests_.empty()) requests_.pop();
  while (has_deferred()) deferred_.pop();
  transmitter_ = Transmitter(qp_);
  started_ = false;
  signaled_ = posted_ = freed_ = 0;
  peer_deadline_ = Deadline();
}

int Sender::check(const ibv_send_wr& wr, uint64_t& length) const noexcept {
  const auto opcode = static_cast<uint32_t>(wr.opcode);
  if (!started_ && !qp_.failed()) return EINVAL;
  if (room() == 0) return ENOMEM;
  if (opcode >= kCompletionOpcodes.size() || (opcodes_ >> opcode & 1) == 0) return EINVAL;
  if (static_cast<uint32_t>(wr.num_sge) > limits_.max_send_sge) return EINVAL;
  length = total_length(sges_of(wr));
  if ((wr.send_flags & IBV_SEND_INLINE) == 0) return 0;
  return fetches(wr.opcode) || length > limits_.max_inline_data ? EINVAL : 0;
}

inline void Sender::record(const ibv_send_wr& wr, uint64_t length) noexcept {
  const bool signaled = signal_all_ || (wr.send_flags & IBV_SEND_SIGNALED) != 0;
  requests_.push() = {wr.wr_id, transmitter_.outbox().position(), static_cast<uint32_t>(length),
                      kCompletionOpcodes[wr.opcode], signaled};
  signaled_ += signaled ? 1 : 0;
  ++posted_;
}

bool Sender::start_now(const ibv_send_wr& wr, uint64_t length) noexcept {
  return !has_deferred() && transmitter_.execute(wr, length) == IBV_WC_SUCCESS;
}

int Sender::post(ibv_send_wr* wr, ibv_send_wr** bad) noexcept {
  Link* link = transmitter_.outbox().link();
  if (link != nullptr && link->cable() != nullptr && !has_deferred()) link->cable()->rest();
  const bool doomed = qp_.failed() || link == nullptr || link->peer().down != 0 || link->is_cut();
  int error = 0;
  for (uint64_t length = 0; wr != nullptr && (error = check(*wr, length)) == 0; wr = wr->next) {
    // A request that fails outright is deferred too, and fails again when it is its turn.
    if (doomed || late_ || !start_now(*wr, length)) deferred_.push(*wr, length);
    record(*wr, length);
  }
  if (error != 0) *bad = wr;
  if (doomed || (cq_.armed() && !late_)) advance(Caller::kAgent);
  if (busy()) cq_.add_busy(*this);
  return error;
}

void Sender::complete_at_once(const ibv_send_wr& wr, uint64_t length,
                              ibv_wc_status status) noexcept {
  record(wr, length);
  status == IBV_WC_SUCCESS ? retire(status) : fail(status);
}

void Sender::advance(Caller caller) noexcept {
  if (requests_.empty()) return;
  Outbox& outbox = transmitter_.outbox();
  Link* link = outbox.link();
  if (link == nullptr) return fail(qp_.failed() ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR);
  if (link->is_cut()) [[unlikely]] {
    return wait_out_cut();
  }
  if (link->peer().ready != 0) peer_deadline_ = Deadline();
  if (caller == Caller::kAgent && busy()) link->own().wants_kick = 1;

  // In this order: whatever the peer consumed before it went down has succeeded.
  const bool peer_down = link->peer().down != 0;
  outbox.refresh();
  if (!qp_.failed() && !peer_down) run_deferred();
  retire_consumed();
  if (requests_.empty() || (has_quirks_ && !qp_.failed() && all_finished())) return;
  if (qp_.failed()) return fail(IBV_WC_WR_FLUSH_ERR);
  if (peer_down) {
    const uint32_t refusal = link->peer().refusal;
    return fail(refusal != 0 && refusal <= IBV_WC_GENERAL_ERR ? static_cast<ibv_wc_status>(refusal)
                                                              : IBV_WC_RETRY_EXC_ERR);
  }
  if (link->peer().ready == 0 && is_out_of_patience()) return fail(IBV_WC_RETRY_EXC_ERR);
  if (busy()) hurry_peer(caller);
}

// Nothing goes out, and no acknowledgement comes back.
void Sender::wait_out_cut() noexcept {
  transmitter_.outbox().link()->cable()->rest();
  if (qp_.failed()) return fail(IBV_WC_WR_FLUSH_ERR);
  if (is_out_of_patience()) fail(IBV_WC_RETRY_EXC_ERR);
}

bool Sender::is_out_of_patience() noexcept {
  if (peer_deadline_.never() && patience_.count() != 0) peer_deadline_ = Deadline(patience_);
  return peer_deadline_.passed();
}

void Sender::run_deferred() noexcept {
  while (has_deferred()) {
    const Backlog::Entry& next = deferred_.front();
    const Transmitter::Result result = transmitter_.execute(next.wr, next.length);
    if (!result) return;
    if (*result != IBV_WC_SUCCESS) {
      retire_consumed();
      return fail(*result);
    }
    requests_[requests_.size() - deferred_.size()].end = transmitter_.outbox().position();
    deferred_.pop();
  }
}

inline bool Sender::has_finished(const Request& request) noexcept {
  return transmitter_.outbox().has_consumed(request.end) ||
         (transmitter_.iwarp() && request.opcode != IBV_WC_RDMA_READ);
}

bool Sender::all_finished() noexcept {
  if (has_deferred()) return false;
  for (size_t i = 0; i < requests_.size(); ++i) {
    if (!has_finished(requests_[i])) return false;
  }
  return true;
}

// On iWARP, the sends and writes behind a read complete before it. Its own completion then frees
// their slots.
void Sender::retire_read_last() noexcept {
  const Request read = requests_.front();
  requests_.pop();
  while (requests_.size() > deferred_.size() && requests_.front().opcode != IBV_WC_RDMA_READ)
    retire(IBV_WC_SUCCESS);
  report(read, IBV_WC_SUCCESS);
}

// A driver that blames the oldest request knows of no success until a completion reports it.
void Sender::retire_with_quirks() noexcept {
  for (size_t next = 0;
       next < requests_.size() - deferred_.size() && has_finished(requests_[next]);) {
    if (!requests_[next].signaled) {
      profile().blames_oldest ? static_cast<void>(++next) : requests_.pop();
      continue;
    }
    for (; next != 0; --next) requests_.pop();
    const bool is_overtaken = transmitter_.iwarp() && requests_.front().opcode == IBV_WC_RDMA_READ;
    is_overtaken ? retire_read_last() : retire(IBV_WC_SUCCESS);
  }
}

void Sender::retire_consumed() noexcept {
  if (has_quirks_) [[unlikely]] {
    return retire_with_quirks();
  }
  while (requests_.size() > deferred_.size() && has_finished(requests_.front())) {
    requests_.front().signaled ? retire(IBV_WC_SUCCESS) : requests_.pop();
  }
}

void Sender::retire_finished() noexcept {
  if (transmitter_.outbox().link() == nullptr) return;
  transmitter_.outbox().refresh();
  retire_consumed();
}

void Sender::retire(ibv_wc_status status) noexcept {
  const Request request = requests_.front();
  requests_.pop();
  report(request, status);
}

inline void Sender::report(const Request& request, ibv_wc_status status) noexcept {
  if (!request.signaled && status == IBV_WC_SUCCESS) return;
  signaled_ -= request.signaled ? 1 : 0;
  ibv_wc completion{.wr_id = request.wr_id, .status = status, .qp_num = qp_.qp_num};
  if (status == IBV_WC_SUCCESS) {
    completion.opcode = request.opcode;
    completion.byte_len = request.length;
  }
  cq_.push(completion, false, this, posted_ - static_cast<uint32_t>(requests_.size()));
}

// The oldest request gets `status`; all after it, signaled or not, are flushed.
void Sender::fail(ibv_wc_status status) noexcept {
  // A NIC runs out of retries only after a long time, when other queue pairs' successes are in.
  if (status == IBV_WC_RETRY_EXC_ERR) cq_.retire_finished_sends(*this);
  if (transmitter_.iwarp() && status >= IBV_WC_REM_INV_REQ_ERR && status <= IBV_WC_REM_OP_ERR)
    status = IBV_WC_WR_FLUSH_ERR;
  while (has_deferred()) deferred_.pop();
  for (; !requests_.empty(); status = IBV_WC_WR_FLUSH_ERR) retire(status);
  qp_.fail();
}

void Sender::hurry_peer(Caller caller) noexcept {
  Outbox& outbox = transmitter_.outbox();
  if (std::exchange(stalled_at_, outbox.consumed()) != outbox.consumed()) stalled_polls_ = 0;
  if (caller == Caller::kAgent) return outbox.link()->kick();
  if (++stalled_polls_ % kPollsPerClockRead != 0) return;
  const Clock::time_point now = Clock::now();
  if (stalled_polls_ == kPollsPerClockRead || outbox.peer_is_copying()) {
    next_kick_ = now + kFirstKick;
  } else if (now >= next_kick_) {
    next_kick_ = now + kLaterKicks;
    outbox.link()->kick();
  }
}

}  // namespace weft::softverbs
