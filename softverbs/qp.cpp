#include "softverbs/qp.hpp"

#include "softverbs/async_events.hpp"
#include "softverbs/profile.hpp"

namespace weft::softverbs {
namespace {

// As the connection manager would leave them.
constexpr ibv_qp_attr kInitialAttributes{
    .path_mtu = IBV_MTU_4096,
    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    .max_rd_atomic = kMaxReadsInFlight,
    .max_dest_rd_atomic = kMaxReadsInFlight,
    .port_num = 1,
    .rnr_retry = kEndlessRnrRetries};

ibv_qp describe(Pd& domain, const ibv_qp_init_attr& init) {
  if (init.qp_type != IBV_QPT_RC && (init.qp_type != IBV_QPT_UD || !profile().datagrams)) {
    throw_errno(EOPNOTSUPP, "queue pair type");
  }
  if (condition_of(domain.context) == Condition::kGone) throw_errno(EIO, "the device is gone");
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
          .qp_type = init.qp_type};
}

}  // namespace

Qp::Qp(Pd& domain, const ibv_qp_init_attr& init)
    : Extensible(describe(domain, init)),
      device_(domain.device()),
      uses_{Use<Users>(&domain), Use<Users>(&send_side()), Use<Users>(&receive_side()),
            Use<Users>(static_cast<Srq*>(srq))},
      locked_(nullptr, queue_bytes(init)),
      own_receives_(srq != nullptr ? 0 : init.cap.max_recv_wr,
                    srq != nullptr ? 0 : init.cap.max_recv_sge),
      sender_(*this, send_side(), init),
      receiver_(*this, receive_side(), receives(), receive_domain()),
      pairing_(device_, *this),
      init_(init),
      attr_(kInitialAttributes) {
  count_call(Call::kCreateQp);
  const std::lock_guard guard(device_.mutex());
  handle = qp_num = device_.directory().add(*this);
  try {
    join_cqs();
  } catch (...) {
    device_.directory().remove(qp_num);
    throw;
  }
}

Qp::~Qp() {
  {
    const std::lock_guard guard(device_.mutex());
    device_.directory().remove(qp_num);
    leave_cqs();
    pairing_.drop_all();
  }
  forget_events(static_cast<ibv_qp*>(this));
}

ReceiveQueue& Qp::receives() noexcept {
  return srq != nullptr ? static_cast<Srq*>(srq)->queue() : own_receives_;
}

Pd& Qp::receive_domain() const noexcept {
  return static_cast<Pd&>(srq != nullptr ? *srq->pd : *pd);
}

void Qp::join_cqs() {
  send_member_ = receive_member_ = receive_side().join(*this);
  try {
    if (send_cq != recv_cq) send_member_ = send_side().join(*this);
  } catch (...) {
    receive_side().leave(*this, receive_member_);
    throw;
  }
}

void Qp::leave_cqs() noexcept {
  if (send_cq != recv_cq) send_side().leave(*this, send_member_);
  receive_side().leave(*this, receive_member_);
  if (!link_) return;
  link_->own().down = 1;
  link_->kick();
  link_.reset();
  far_end_.reset();
}

// It keeps its member numbers, which peers may hold in their offers.
void Qp::reset() {
  leave_cqs();
  pairing_.drop_link_in_use();
  own_receives_.clear();
  sender_.reset();
  std::destroy_at(&receiver_);
  std::construct_at(&receiver_, *this, receive_side(), receives(), receive_domain());
  failed_ = initialized_ = false;
  attr_ = kInitialAttributes;
  state = IBV_QPS_RESET;
  receive_side().rejoin(*this, receive_member_);
  if (send_cq != recv_cq) send_side().rejoin(*this, send_member_);
}

QpInfo Qp::info() const noexcept {
  const Nic* nic = nic_of(context);
  return {qp_num, pd->handle, receive_side().doorbell_index(), receive_member_,
          nic != nullptr ? nic->gigabits : 0};
}

int Qp::post_singly(ibv_send_wr* wr, ibv_send_wr** bad) noexcept {
  for (QuirkyPost post; wr != nullptr; wr = wr->next) {
    int error = post.translate(*wr);
    if (error == 0)
      error = qp_type == IBV_QPT_UD ? post_datagram(post.request()) : post_connected(post);
    if (error != 0) return *bad = wr, error;
  }
  return 0;
}

int Qp::post_connected(QuirkyPost& post) noexcept {
  if (post.is_fatal()) fail();
  ibv_send_wr* refused = nullptr;
  const std::lock_guard guard(send_side().lock());
  return sender_.post(&post.request(), &refused);
}

int Qp::check_all(const ibv_send_wr* wr) noexcept {
  const std::lock_guard guard(send_side().lock());
  uint32_t count = 0;
  for (uint64_t length = 0; wr != nullptr; wr = wr->next, ++count) {
    if (const int error = sender_.check(*wr, length)) return error;
  }
  return count <= sender_.room() ? 0 : ENOMEM;
}

int Qp::post_receive(ibv_recv_wr* wr, ibv_recv_wr** bad) noexcept {
  if (srq != nullptr || !initialized_.load(std::memory_order_relaxed)) {
    *bad = wr;
    return EINVAL;
  }
  if (profile().iwarp) {
    if (wr != nullptr && wr->num_sge == 0) return *bad = wr, EINVAL;
    // What is in the ring has arrived already, and this receive is too late for it.
    const std::lock_guard guard(receive_side().lock());
    while (receiver_.has_mail()) receiver_.advance();
  }
  const int error = own_receives_.post(wr, bad);
  if (failed()) receive_side().schedule(receive_member_);
  return error;
}

// The agent sees to the flush if nobody polls, as somebody may be waiting for the last-WQE event.
void Qp::fail() noexcept {
  if (failed_.exchange(true)) return;
  receive_side().schedule(receive_member_);
  receive_side().request_tick();
  if (send_cq != recv_cq) send_side().schedule(send_member_);
}

void Qp::fail_and_flush() noexcept {
  failed_ = true;
  advance();
}

void Qp::connect(std::shared_ptr<Link> link) noexcept {
  attr_.dest_qp_num = link->peer_qp().number;
  attach(std::move(link));
  start_sending();
  state = IBV_QPS_RTS;
}

void Qp::attach(std::shared_ptr<Link> link) noexcept {
  link_ = std::move(link);
  publish_attributes();
  Link& receiving = far_end_ ? *far_end_ : *link_;
  receiving.own().ready = 1;
  {
    const std::lock_guard guard(send_side().lock());
    sender_.attach(*link_);
  }
  const std::lock_guard guard(receive_side().lock());
  receiver_.attach(receiving);
  receive_side().schedule(receive_member_);
}

void Qp::publish_attributes() noexcept {
  if (!link_) return;
  link_->own().rnr_retries = attr_.rnr_retry;
  Lane& receiving = (far_end_ ? far_end_ : link_)->own();
  receiving.access = attr_.qp_access_flags;
  receiving.rnr_timer = attr_.min_rnr_timer;
}

// A timeout is 4.096 us times a power of two, or endless for zero.
void Qp::start_sending() noexcept {
  const std::chrono::nanoseconds attempt(attr_.timeout == 0 ? 0 : int64_t{4096} << attr_.timeout);
  const std::lock_guard guard(send_side().lock());
  sender_.start(attempt * (attr_.retry_cnt + 1));
}

void Qp::advance() noexcept {
  for (Cq* cq : {&receive_side(), send_cq != recv_cq ? &send_side() : nullptr}) {
    if (cq == nullptr) continue;
    const std::lock_guard guard(cq->lock());
    cq->visit(*this, Caller::kAgent);
  }
}

}  // namespace weft::softverbs
