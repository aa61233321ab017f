#include "prov/verbs/msg/endpoint.hpp"

#include "core/alias.hpp"
#include "prov/verbs/msg/passive_endpoint.hpp"
#include "util/backoff.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs::msg {
namespace {

constexpr std::chrono::seconds kLinger{1};

}  // namespace

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : DirectEndpoint(domain, info, fid_ops<Endpoint>, context),
      own_receives_(domain, info_->rx_attr->size) {
  ops = &ep_ops<Endpoint>;
  cm = &endpoint_cm_ops;
  if ((info_->caps & (FI_RMA | FI_ATOMIC)) != 0 && !domain.uses_provider_keys()) {
    Log().fail(Status::kInvalid, "the domain's mr_mode rules out RMA and atomics");
  }
  install_transfer_ops();
  const std::lock_guard guard(cm_mutex());
  info.handle != nullptr ? adopt_handle(info.handle)
                         : bind_address(source_of(info).value_or(domain.interface().address));
}

void Endpoint::adopt_handle(struct fid* handle) {
  if (auto* passive = object_cast<PassiveEndpoint>(handle)) {
    return bind_address(passive->surrender_address());
  }
  id_ = domain().fabric().requests().take(handle);
  id_.set_handler(*this);
  state_ = State::kRequested;
}

// fi_close discards an endpoint's operations. A shared receive is not the endpoint's to discard.
Endpoint::~Endpoint() {
  progress().with_lock([this](Held& /*held*/) {
    tx_sinks_ = {};
    if (!shared_) rx_sinks_ = {};
  });
  linger();
  progress().with_lock([this](Held& held) { destroy_qp(held); });
  const std::lock_guard guard(cm_mutex());
  if (state_ == State::kRequested) id_.reject({});
  id_ = {};
  if (eq_) eq_->withdraw(fid);
}

void Endpoint::bind(struct fid* object, uint64_t flags) {
  if (bind_as(shared_, object, "a shared receive context")) return;
  {
    const std::lock_guard guard(cm_mutex());
    bind_common(object, flags);
  }
  if (enabled_) start_reporting();
}

Status Endpoint::control(int command, void* argument) {
  if (command == FI_ALIAS) return Alias<Endpoint>::open(*this, tx_.flags, rx_.flags, argument);
  if (command != FI_ENABLE) return control_flags(command, argument);
  enable();
  return Status::kOk;
}

Status Endpoint::get_option(int level, int name, void* value, size_t* size) const {
  return is_data_size(level, name) ? put_option<size_t>(ConnectionData::kLimit, value, size)
                                   : get_limit(level, name, value, size);
}

void Endpoint::enable() {
  if (enabled_) return;
  if (!eq_ && domain().eq() == nullptr) Log().fail(Status::kNoEq, "no EQ is bound");
  if (!eq_) {
    const std::lock_guard guard(cm_mutex());
    eq_ = Use(domain().eq());
  }
  require_bindings(static_cast<bool>(shared_));
  start_reporting();
  progress().with_lock([this](Held& held) { create_qp(held); });
  show_to_stat();
}

fi_weft_counters Endpoint::counters() noexcept {
  fi_weft_counters counters = common_counters();
  counters.connections = state_ == State::kConnected ? 1 : 0;
  counters.posted_receives = load_relaxed(receives().count());
  return counters;
}

void Endpoint::fill_in(stat_wire::Answer& answer) {
  answer.type = stat_wire::name_of("MSG");
  answer.device = stat_wire::name_of(device().name);
  answer.address = stat_wire::name_of(id_.local().text());
  answer.counters = counters();
}

void Endpoint::list_waits(Held& /*held*/) {
  const std::lock_guard guard(cm_mutex());
  const bool connecting = state_ == State::kConnecting || state_ == State::kAccepting;
  set_waits_for(id_.peer() != Address() ? id_.peer().text() : "",
                {{Wait::Kind::kConnection, connecting ? 1 : 0},
                 {Wait::Kind::kDevice, sends_.awaited().count()},
                 {Wait::Kind::kReceive, own_receives_.count()}});
}

// The send queue has room for the application's operations and the unsignaled ones behind them.
void Endpoint::create_qp(Held& held) {
  const size_t size = info_->tx_attr->size * (needs_receipt(tx_.flags.defaults | FI_WRITE) ? 2 : 1);
  const size_t spare = SendQueue::signal_interval(2 * size) + SendQueue::kept_back(device());
  const size_t depth = std::clamp<size_t>(size + spare, 4, device().limits.max_qp_wr);
  open_results(depth);
  const size_t receive_depth = shared_ ? 0 : own_receives_.depth();
  const auto send_sges = static_cast<uint32_t>(info_->tx_attr->iov_limit);
  const auto receive_sges = static_cast<uint32_t>(shared_ ? 0 : info_->rx_attr->iov_limit);
  demand_ = {depth + receive_depth, shared_.get(), shared_ ? receives().depth() : 0};
  engine_.start_ticking(held, domain().fabric().cm(), domain().settings().tick());
  ibv_cq* cq = engine_.reserve(held, demand_);
  const std::lock_guard guard(cm_mutex());
  try {
    ibv_qp* qp = id_.create_qp(device(), domain().rails()[0].pd.get(),
                               {.send_cq = cq,
                                .recv_cq = cq,
                                .srq = shared_ ? shared_->srq() : nullptr,
                                .cap = {.max_send_wr = static_cast<uint32_t>(depth),
                                        .max_recv_wr = static_cast<uint32_t>(receive_depth),
                                        .max_send_sge = send_sges,
                                        .max_recv_sge = receive_sges}});
    engine_.endpoints(held).insert(qp->qp_num, *this);
    qp_ = qp;
  } catch (...) {
    id_.destroy_qp();
    engine_.release(held, cq, demand_);
    throw;
  }
  sends_.attach(device(), qp_, depth);
  enabled_ = true;
}

void Endpoint::shutdown(uint64_t flags) {
  allow_flags(flags, 0);
  const State state = state_;
  if (state == State::kIdle || state == State::kRequested) {
    Log().fail(Status::kNotConnected, "the endpoint is not connected");
  }
  linger();
  progress().with_lock([this](Held& held) { destroy_qp(held); });
}

// An inject has no completion that the application could have waited for.
void Endpoint::linger() {
  poll_until(Deadline(kLinger), [this] {
    return progress().with_lock([this](Held& held) {
      if (state_ != State::kConnected && state_ != State::kAccepting) return true;
      if (sends_.request_receipt() != Status::kOk) return true;
      engine_.poll(held);
      return sends_.all_arrived();
    });
  });
}

// Some devices erase a queue pair's completions when it is destroyed, and others add more.
void Endpoint::destroy_qp(Held& held) {
  if (qp_ == nullptr) return;
  hide_from_stat();
  ibv_cq* cq = qp_->send_cq;
  const uint32_t number = qp_->qp_num;
  {
    const std::lock_guard guard(cm_mutex());
    if (state_ == State::kRequested) id_.reject({});
    state_ = state_ == State::kConnected ? State::kShuttingDown : State::kEnded;
    id_.disconnect();
  }
  engine_.drain(held);
  {
    const std::lock_guard guard(cm_mutex());
    id_.destroy_qp();
  }
  qp_ = nullptr;
  engine_.drain(held);
  engine_.endpoints(held).erase(number);
  engine_.release(held, cq, demand_);
  sends_.abandon(Status::kCanceled, [&](Context& send) { finish(held, send); });
  while (Context* receive = own_receives_.take_oldest()) {
    receive->status = Status::kCanceled;
    finish(held, *receive);
  }
}

}  // namespace weft::verbs::msg
