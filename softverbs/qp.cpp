#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

ibv_qp describe(Pd& domain, const ibv_qp_init_attr& init) {
  if (init.qp_type != IBV_QPT_RC) throw_errno(EOPNOTSUPP, "queue pair type");
  for (const ibv_cq* cq : {init.send_cq, init.recv_cq}) {
    if (cq == nullptr || cq->context != domain.context) throw_errno(EINVAL, "a queue pair's CQ");
  }
  return {.context = domain.context,
          .qp_context = init.qp_context,
          .pd = &domain,
          .send_cq = init.send_cq,
          .recv_cq = init.recv_cq,
          .srq = init.srq,
          .state = IBV_QPS_RESET,
          .qp_type = IBV_QPT_RC};
}

}  // namespace

Qp::Qp(Pd& domain, const ibv_qp_init_attr& init)
    : ibv_qp(describe(domain, init)),
      device_(domain.device()),
      uses_{Use<Users>(&domain), Use<Users>(&send_side()), Use<Users>(&receive_side()),
            Use<Users>(static_cast<Srq*>(srq))},
      own_receives_(srq != nullptr ? 0 : init.cap.max_recv_wr,
                    srq != nullptr ? 0 : init.cap.max_recv_sge),
      sender_(*this, send_side(), domain, init),
      receiver_(*this, receive_side(),
                srq != nullptr ? static_cast<Srq*>(srq)->queue() : own_receives_,
                srq != nullptr ? static_cast<Pd&>(*srq->pd) : domain) {
  const std::lock_guard guard(device_.mutex());
  handle = qp_num = device_.next_qp_number();
  send_member_ = receive_member_ = receive_side().join(*this);
  try {
    if (send_cq != recv_cq) send_member_ = send_side().join(*this);
  } catch (...) {
    receive_side().leave(*this, receive_member_);
    throw;
  }
}

Qp::~Qp() {
  const std::lock_guard guard(device_.mutex());
  if (send_cq != recv_cq) send_side().leave(*this, send_member_);
  receive_side().leave(*this, receive_member_);
  if (link_) {
    link_->own().down = 1;
    link_->kick();
    link_.reset();
  }
}

QpInfo Qp::info() const noexcept {
  return {qp_num, pd->handle, receive_side().doorbell_index(), receive_member_};
}

int Qp::post_receive(ibv_recv_wr* wr, ibv_recv_wr** bad) noexcept {
  if (srq != nullptr || !initialized_.load(std::memory_order_relaxed)) {
    *bad = wr;
    return EINVAL;
  }
  const int error = own_receives_.post(wr, bad);
  if (failed()) receive_side().schedule(receive_member_);
  return error;
}

// The connection manager makes the transitions to RTR and RTS. Timers have no meaning here.
int Qp::modify(const ibv_qp_attr& attr, int mask) noexcept {
  if ((mask & IBV_QP_STATE) == 0) return (mask & ~IBV_QP_MIN_RNR_TIMER) == 0 ? 0 : EOPNOTSUPP;
  if (attr.qp_state != IBV_QPS_INIT && attr.qp_state != IBV_QPS_ERR) return EOPNOTSUPP;
  if (attr.qp_state == IBV_QPS_INIT && state > IBV_QPS_INIT) return EINVAL;
  initialized_ = true;
  state = attr.qp_state;
  if (state == IBV_QPS_ERR) fail_and_flush();
  return 0;
}

void Qp::fail() noexcept {
  if (failed_.exchange(true)) return;
  receive_side().schedule(receive_member_);
  if (send_cq != recv_cq) send_side().schedule(send_member_);
}

void Qp::fail_and_flush() noexcept {
  failed_ = true;
  advance();
}

void Qp::connect(std::shared_ptr<Link> link) noexcept {
  link_ = std::move(link);
  {
    const std::lock_guard guard(send_side().lock());
    sender_.attach(*link_);
  }
  const std::lock_guard guard(receive_side().lock());
  receiver_.attach(*link_);
  receive_side().schedule(receive_member_);
}

void Qp::advance() noexcept {
  for (Cq* cq : {&receive_side(), send_cq != recv_cq ? &send_side() : nullptr}) {
    if (cq == nullptr) continue;
    const std::lock_guard guard(cq->lock());
    cq->visit(*this, Caller::kAgent);
  }
}

}  // namespace weft::softverbs
