#include "softverbs/sender.hpp"

#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

// How long a peer may leave its ring alone before its agent is woken to consume it.
constexpr std::chrono::microseconds kFirstKick{50};
constexpr std::chrono::microseconds kLaterKicks{2000};
constexpr uint32_t kPollsPerClockRead = 8;

const ibv_qp_cap& checked(const ibv_qp_cap& cap) {
  if (cap.max_send_wr > kMaxWorkRequests || cap.max_send_sge > kMaxSges ||
      cap.max_inline_data > kMaxInline) {
    throw_errno(EINVAL, "send queue size");
  }
  return cap;
}

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) noexcept {
  if (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM) return IBV_WC_SEND;
  return opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE;
}

}  // namespace

Sender::Sender(Qp& qp, Cq& cq, Pd& pd, const ibv_qp_init_attr& init)
    : qp_(qp),
      cq_(cq),
      transmitter_(pd),
      limits_(checked(init.cap)),
      signal_all_(init.sq_sig_all != 0),
      requests_(limits_.max_send_wr),
      deferred_(limits_.max_send_wr) {}

inline int Sender::check(const ibv_send_wr& wr, uint64_t length) const noexcept {
  static_assert(IBV_WR_RDMA_WRITE == 0 && IBV_WR_RDMA_READ == 4, "the five that we support");
  if (posted_ - freed_ == limits_.max_send_wr) return ENOMEM;
  if (wr.opcode > IBV_WR_RDMA_READ) return EINVAL;
  if ((wr.send_flags & IBV_SEND_INLINE) == 0) return 0;
  return wr.opcode == IBV_WR_RDMA_READ || length > limits_.max_inline_data ? EINVAL : 0;
}

int Sender::post(ibv_send_wr* wr, ibv_send_wr** bad) noexcept {
  Outbox& outbox = transmitter_.outbox();
  const bool failed = qp_.failed();
  int error = outbox.link() == nullptr && !failed ? EINVAL : 0;
  for (; wr != nullptr && error == 0; wr = wr->next) {
    error = static_cast<uint32_t>(wr->num_sge) > limits_.max_send_sge ? EINVAL : 0;
    const uint64_t length = error == 0 ? total_length(sges_of(*wr)) : 0;
    if (error != 0 || (error = check(*wr, length)) != 0) break;
    if (failed || has_deferred() || transmitter_.execute(*wr, length) != IBV_WC_SUCCESS) {
      defer(*wr, length);
    }
    const bool signaled = signal_all_ || (wr->send_flags & IBV_SEND_SIGNALED) != 0;
    requests_.push() = {wr->wr_id, outbox.position(), static_cast<uint32_t>(length),
                        completion_opcode(wr->opcode), signaled};
    signaled_ += signaled ? 1 : 0;
    ++posted_;
  }
  if (error != 0) *bad = wr;
  if (failed || cq_.armed() || (outbox.link() != nullptr && outbox.link()->peer().down != 0)) {
    advance(Caller::kAgent);
  }
  if (busy()) cq_.add_busy(*this);
  return error;
}

// A request that failed outright is deferred too, and fails again when it is its turn.
void Sender::defer(const ibv_send_wr& wr, uint64_t length) noexcept {
  Deferred& copy = deferred_.push();
  copy.wr = wr;
  copy.wr.sg_list = copy.sges.data();
  copy.length = length;
  if ((wr.send_flags & IBV_SEND_INLINE) == 0) {
    std::copy_n(wr.sg_list, wr.num_sge, copy.sges.begin());
    return;
  }
  read_sges(sges_of(wr), 0, copy.inline_data.data(), length);
  copy.sges[0] = {reinterpret_cast<uintptr_t>(copy.inline_data.data()),
                  static_cast<uint32_t>(length), 0};
  copy.wr.num_sge = 1;
}

void Sender::advance(Caller caller) noexcept {
  if (requests_.empty()) return;
  Outbox& outbox = transmitter_.outbox();
  Link* link = outbox.link();
  if (link == nullptr) return fail(IBV_WC_WR_FLUSH_ERR);
  if (caller == Caller::kAgent && busy()) link->own().wants_kick = 1;

  // In this order: whatever the peer consumed before it went down has succeeded.
  const bool peer_down = link->peer().down != 0;
  outbox.refresh();
  if (!qp_.failed() && !peer_down) run_deferred();
  retire_consumed();
  if (requests_.empty()) return;
  if (qp_.failed()) return fail(IBV_WC_WR_FLUSH_ERR);
  if (peer_down) {
    const uint32_t refusal = link->peer().refusal;
    return fail(refusal != 0 && refusal <= IBV_WC_GENERAL_ERR ? static_cast<ibv_wc_status>(refusal)
                                                              : IBV_WC_RETRY_EXC_ERR);
  }
  if (busy()) hurry_peer(caller);
}

void Sender::run_deferred() noexcept {
  while (has_deferred()) {
    const Deferred& next = deferred_.front();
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

void Sender::retire_consumed() noexcept {
  const Outbox& outbox = transmitter_.outbox();
  while (requests_.size() > deferred_.size() && outbox.has_consumed(requests_.front().end)) {
    retire(IBV_WC_SUCCESS);
  }
}

void Sender::retire(ibv_wc_status status) noexcept {
  const Request request = requests_.front();
  requests_.pop();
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
  if (stalled_polls_ == kPollsPerClockRead) {
    next_kick_ = now + kFirstKick;
  } else if (now >= next_kick_) {
    next_kick_ = now + kLaterKicks;
    outbox.link()->kick();
  }
}

}  // namespace weft::softverbs
