#include "prov/verbs/msg/endpoint.hpp"

#include <rdma/fi_cm.h>

#include "core/alias.hpp"
#include "core/hints.hpp"
#include "prov/verbs/offers.hpp"
#include "util/backoff.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs::msg {
namespace {

constexpr std::chrono::seconds kMoment{1};

constinit fi_ops_cm endpoint_cm_ops = [] {
  auto ops = unsupported_ops<fi_ops_cm>();
  ops.setname = op<&Endpoint::set_name>;
  ops.getname = op<&Endpoint::get_name>;
  ops.getpeer = op<&Endpoint::get_peer>;
  ops.connect = op<&Endpoint::connect>;
  ops.accept = op<&Endpoint::accept>;
  ops.shutdown = op<&Endpoint::shutdown>;
  return ops;
}();

}  // namespace

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : DirectEndpoint(domain, info, fid_ops<Endpoint>, context),
      own_receives_(domain, info_->rx_attr->size, info_->rx_attr->iov_limit,
                    device().limits.max_sge),
      connection_(domain, fid, *dscp_of(info_->tx_attr->tclass)) {
  ops = &ep_ops<Endpoint>;
  cm = &endpoint_cm_ops;
  if ((info_->caps & (FI_RMA | FI_ATOMIC)) != 0 && !domain.uses_provider_keys()) {
    Log().fail(Status::kInvalid, "the domain's mr_mode rules out RMA and atomics");
  }
  install_transfer_ops();
  connection_.open(info);
}

// fi_close discards the endpoint's operations without completions. A shared receive that a message
// has already consumed is not the endpoint's own, so it is still reported.
Status Endpoint::before_close() {
  progress().with_lock([this](Held& /*held*/) {
    tx_sinks_ = {};
    if (!shared_) rx_sinks_ = {};
  });
  return disconnect();
}

void Endpoint::bind(struct fid* object, uint64_t flags) {
  if (bind_as(shared_, object, "a shared receive context")) return;
  bind_common(object, flags);
  if (enabled_) start_reporting();
}

Status Endpoint::control(int command, void* argument) {
  if (command == FI_ALIAS) return Alias<Endpoint>::open(*this, tx_.flags, rx_.flags, argument);
  if (command != FI_ENABLE) return control_flags(command, argument);
  enable();
  return Status::kOk;
}

Status Endpoint::get_option(int level, int name, void* value, size_t* size) const {
  return is_cm_data_size_option(level, name)
             ? put_option<size_t>(ConnectionData::kLimit, value, size)
             : get_common_option(level, name, value, size);
}

size_t Endpoint::atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const {
  return domain().has_device_atomics() ? device_atomic_limit(form, datatype, op) : 0;
}

void Endpoint::enable() {
  if (enabled_) return;
  if (!eq_ && domain().eq() == nullptr) Log().fail(Status::kNoEq, "no EQ is bound");
  if (!eq_) eq_ = Use(domain().eq());
  require_bindings(static_cast<bool>(shared_));
  if (shared_) shared_->keep_to(device_options_.means());
  connection_.pass().means = device_options_.means();
  start_reporting();
  progress().with_lock([this](Held& held) { create_qp(held); });
  register_for_stat();
}

fi_weft_counters Endpoint::counters() noexcept {
  fi_weft_counters counters = common_counters();
  counters.connections = connection_.established() ? 1 : 0;
  counters.posted_receives = load_relaxed(receives().count());
  return counters;
}

void Endpoint::fill_in(stat_wire::Answer& answer) {
  answer.type = stat_wire::name_of("MSG");
  answer.device = stat_wire::name_of(device().name);
  answer.address = stat_wire::name_of(connection_.local_unlocked().text());
  answer.counters = counters();
}

void Endpoint::list_waits(Held& /*held*/) {
  const Address peer = connection_.peer();
  set_waits_for(peer != Address() ? peer.text() : "",
                {{Wait::Kind::kConnection, connection_.in_handshake() ? 1 : 0},
                 {Wait::Kind::kDevice, sends_.awaited().count()},
                 {Wait::Kind::kReply, detour_.with_relay().count()},
                 {Wait::Kind::kReceive, own_receives_.count()}});
}

// Beside the application's operations, the send queue holds their receipts, and finished requests
// that were unsignaled and so keep their places until a later completion.
void Endpoint::create_qp(Held& held) {
  const size_t size = info_->tx_attr->size * (needs_receipt(tx_.flags.defaults | FI_WRITE) ? 2 : 1);
  const size_t spare = SendQueue::signal_interval(2 * size) + SendQueue::kept_back(device());
  const size_t depth = std::clamp<size_t>(size + spare, 4, device().max_send_depth());
  if ((info_->caps & FI_ATOMIC) != 0 && domain().has_device_atomics()) {
    atomics_.emplace(domain().protection(), depth);
  }
  const size_t receive_depth = shared_ ? 0 : own_receives_.depth();
  const auto send_sges = static_cast<uint32_t>(info_->tx_attr->iov_limit);
  const uint32_t receive_sges = shared_ ? 0 : own_receives_.sges();
  ibv_srq* srq = shared_ ? shared_->srq() : nullptr;
  cq_demand_ = {depth + receive_depth, srq, shared_ ? receives().depth() : 0};
  engine_.start_keep_alives(held, domain().fabric().cm(), domain().settings().tick());
  ibv_cq* cq = engine_.reserve_cq(held, cq_demand_);
  try {
    ibv_qp* qp = connection_.create_qp({.send_cq = cq,
                                        .recv_cq = cq,
                                        .srq = srq,
                                        .cap = {.max_send_wr = static_cast<uint32_t>(depth),
                                                .max_recv_wr = static_cast<uint32_t>(receive_depth),
                                                .max_send_sge = send_sges,
                                                .max_recv_sge = receive_sges}});
    qp_number_ = qp->qp_num;
    engine_.add(held, qp_number_, *this);
    if (domain().relays_cq_data()) engine_.enable_flush(held, *this);
    qp_ = qp;
  } catch (...) {
    if (qp_number_ != 0) engine_.remove(held, qp_number_);
    qp_number_ = 0;
    connection_.destroy_qp();
    engine_.release_cq(held, cq, cq_demand_);
    throw;
  }
  sends_.attach(device(), qp_, depth, connection_.scratch());
  enabled_ = true;
}

void Endpoint::set_name(void* address, size_t size) {
  require_disabled();
  connection_.set_name(address, size);
}

Status Endpoint::get_name(void* address, size_t* size) {
  return export_address(connection_.local(), address, size);
}

Status Endpoint::get_peer(void* address, size_t* size) {
  const Address peer = connection_.peer();
  if (peer == Address()) return Log().refuse(Status::kNotConnected, "there is no peer yet");
  return export_address(peer, address, size);
}

Status Endpoint::connect(const void* address, const void* data, size_t size) {
  const ConnectionData request(data, size);
  const std::optional<Address> peer =
      address != nullptr ? parse_address(address, domain().interface().address.size())
                         : destination_of(*info_);
  if (!peer) return Log().refuse(Status::kInvalid, "neither addr nor the info names a peer");
  if (device().host_only && !peer->is_local()) return refuse_remote_peer(*peer);
  enable();
  connection_.connect(*peer, request, *eq_);
  return Status::kOk;
}

void Endpoint::accept(const void* data, size_t size) {
  const ConnectionData reply(data, size);
  enable();
  connection_.accept(reply, *eq_);
}

Status Endpoint::shutdown(uint64_t flags) {
  allow_flags(flags, 0);
  if (!connection_.started()) Log().fail(Status::kNotConnected, "the endpoint is not connected");
  return disconnect();
}

// Posted sends get a moment to arrive, and those that the application takes for done get the time
// to linger. If the connection ends meanwhile, FI_SHUTDOWN tells of that. A relayed write gets that
// time even so, as nothing else would stop it from landing afterwards.
Status Endpoint::disconnect() {
  const Deadline moment(kMoment);
  bool owes = false;
  poll_until(std::max(moment, Deadline(std::chrono::seconds(domain().settings().linger))), [&] {
    return progress().with_lock([&](Held& held) {
      owes = false;
      const bool is_up = connection_.can_send() && sends_.request_receipt() == Status::kOk;
      if (!is_up && !(detour_.is_with_relay() && detour_.changes_target())) return true;
      engine_.poll(held);
      if (sends_.all_arrived() && !detour_.is_with_relay()) return true;
      owes = detour_.changes_target() || (is_up && sends_.confirmed() < last_taken_for_done_);
      return !owes && moment.passed();
    });
  });
  progress().with_lock([this](Held& held) { destroy_qp(held); });
  return owes ? Log().refuse(Status::kTimedOut,
                             "the peer has not taken sends that were injected or had completed, "
                             "or a relayed write: see FI_WEFT_LINGER")
              : Status::kOk;
}

// The CQ is drained both before and after the queue pair is destroyed, because some devices then
// erase its completions, and others add more.
void Endpoint::destroy_qp(Held& held) {
  if (qp_ == nullptr) return;
  unregister_from_stat();
  ibv_cq* cq = qp_->send_cq;
  connection_.pass().close();
  static_cast<void>(attempt([&] { flush(held); }));
  detour_.give_up();
  connection_.close();
  engine_.drain(held);
  connection_.destroy_qp();
  qp_ = nullptr;
  engine_.drain(held);
  engine_.remove(held, qp_number_);
  engine_.release_cq(held, cq, cq_demand_);
  sends_.abandon(Status::kCanceled, [&](Context& send) { complete(held, send); });
  while (Context* receive = own_receives_.take_oldest()) {
    receive->status = Status::kCanceled;
    complete(held, *receive);
  }
}

}  // namespace weft::verbs::msg
